"""Names and lines: right where the binaries allow, and never wrong."""

import os
import re
import shutil
import socket
import subprocess

import pytest
from harness import build, frames_of, line_of

SOURCE = "report_crash.c"
EXPECTED = [
    ("inner", line_of(SOURCE, "stores")),
    ("outer", line_of(SOURCE, "inlines")),
    ("main", line_of(SOURCE, "calls")),
]


def crash(job, program, prepare=None):
    """Runs a copy of a program that crashes, and returns the copy's path."""
    copy = job.directory / "bin/app"
    copy.parent.mkdir()
    shutil.copy(program, copy)
    if prepare:
        prepare(copy)
    assert job.run(copy).status < 0
    return copy


def objcopy(*arguments):
    subprocess.run(["objcopy", *arguments], check=True, timeout=60)


def split_debug_file(program):
    objcopy("--only-keep-debug", program, f"{program}.dbg")
    objcopy("--strip-all", f"--add-gnu-debuglink={program}.dbg", program)


def own_frames(report):
    (group,) = report["groups"]
    return [frame for frame in group["frames"] if frame["module"].endswith("/app")]


def assert_nameless(job, reason):
    report = job.report()
    assert own_frames(report) and {(frame["function"], frame["line"]) for frame in own_frames(report)} == {(None, None)}
    assert re.search(r"in app\+0x[0-9a-f]+$", report["findings"][0]["summary"])
    assert reason in " ".join(report["notes"])


@pytest.mark.parametrize(
    ("compiler", "flags"),
    [("gcc", ""), ("gcc", "-O2 -gdwarf-4 -gz"), ("gcc", "-no-pie"), ("gcc", "-Wl,--build-id=none"), ("clang", "")],
)
def test_inlined_frames_get_their_own_lines(job, compiler, flags):
    crash(job, build(SOURCE, *flags.split(), compiler=compiler))
    report = job.report()
    assert frames_of(report, 0)[:3] == EXPECTED
    assert [frame["inlined"] for frame in own_frames(report)[:3]] == [True, False, False]
    assert own_frames(report)[0]["file"].endswith(SOURCE)


def test_cplusplus_names_are_demangled(job):
    crash(job, build("report_crash.cc", compiler="g++", name="app"))
    (first, first_line), second = frames_of(job.report(), 0)[:2]
    assert re.fullmatch(r"mesh::Grid<int>::refine\(int\)::\{lambda.*operator\(\)\(int\) const", first)
    assert first_line == line_of("report_crash.cc", "stores")
    assert second == ("mesh::Grid<int>::refine(int)", line_of("report_crash.cc", "splits"))
    assert re.search(r"\n +mesh::Grid<int>::refine +report_crash.cc:", job.hangtrap("report").stdout)


def test_stripped_function_does_not_take_its_neighbours_name(job):
    crash(job, build(SOURCE, "-rdynamic", "-s", "-fno-toplevel-reorder"))
    report = job.report()
    assert [frame["function"] for frame in own_frames(report)[:2]] == [None, "main"]
    assert "No source lines for app" in " ".join(report["notes"])


@pytest.mark.parametrize(("flags", "reason"), [([], "build ID differs"), (["-Wl,--build-id=none"], "no build ID")])
def test_rebuilt_binary_gives_no_names(job, flags, reason):
    program = crash(job, build(SOURCE, *flags))
    shutil.copy(build(SOURCE, "-DOUTER=impostor", "-O0", *flags), program)
    assert_nameless(job, reason)


@pytest.mark.parametrize("place", ["under its path", "at the top"])
def test_sysroot_supplies_a_binary_that_is_gone(job, place):
    program = crash(job, build(SOURCE))
    root = job.directory / "root"
    target = root / (program.relative_to("/") if place == "under its path" else program.name)
    target.parent.mkdir(parents=True)
    program.rename(target)
    assert_nameless(job, "not found here")
    assert frames_of(job.report("--sysroot", root), 0)[:3] == EXPECTED


@pytest.mark.parametrize("flags", [[], ["-Wl,--build-id=none"]])
def test_debug_link_is_followed_only_to_the_right_file(job, flags):
    program = crash(job, build(SOURCE, *flags), split_debug_file)
    assert frames_of(job.report(), 0)[:3] == EXPECTED
    objcopy("--only-keep-debug", build(SOURCE, "-DOUTER=impostor", "-O0", *flags), f"{program}.dbg")
    assert_nameless(job, "No source lines")


def test_debug_file_by_build_id_is_enough_without_the_binary(job):
    program = crash(job, build(SOURCE), split_debug_file)
    build_id = next(module["build_id"] for module in job.records("module") if module["path"] == str(program))
    target = job.directory / f"root/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
    target.parent.mkdir(parents=True)
    os.rename(f"{program}.dbg", target)
    program.unlink()
    assert frames_of(job.report("--sysroot", "root"), 0)[:3] == EXPECTED


def test_fifo_in_a_binarys_place_does_not_block(job):
    program = crash(job, build(SOURCE))
    program.unlink()
    os.mkfifo(program)
    assert_nameless(job, "not found here")


def test_no_debuginfod_server_is_asked(job):
    crash(job, build(SOURCE, "-s"))
    with socket.create_server(("127.0.0.1", 0)) as server:
        shown = job.hangtrap("report", env={"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}"})
        assert shown.status == 1
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
