"""The user's frame: `location`, the source text beside it, and the ellipses around it."""

import os
import shutil
import subprocess

import pytest
from harness import PROGRAMS, line_of

LINE = line_of("user_frames.c", "the bad read")


def compile_in(job, *flags, edit=lambda text: text):
    """Builds from a relative path, as make does, and returns the source file."""
    source = job.directory / "src/app.c"
    source.parent.mkdir(exist_ok=True)
    source.write_bytes(edit((PROGRAMS / "user_frames.c").read_bytes()))
    subprocess.run(["gcc", "-O1", *flags, "src/app.c", "-o", "app"], cwd=job.directory, check=True, timeout=120)
    return source


def finding_of(job):
    return job.report()["findings"][0]


def test_location_source_text_and_ellipses(job):
    source = compile_in(job, "-g", edit=lambda text: text.replace(b"the bad read", b"\x1b[2J\xff<b>"))
    job.run("./app")
    finding = finding_of(job)
    location = finding["location"]
    assert (location["function"], os.path.basename(location["file"]), location["line"]) == ("compare", "app.c", LINE)
    frames = [line.split() for line in finding["evidence"] if line.startswith(" ")]
    assert [words[0] for words in frames] == ["compare", "…", "sort_values", "descend", "…"]
    assert " ".join(frames[0][1:]) == rf"app.c:{LINE} | return *nowhere + (a < b); /* \x1b[2J\xff<b> */"
    assert "sort_values > … > compare" in job.hangtrap("report", env={"LC_ALL": "C.UTF-8"}).stdout
    assert "\\xff&lt;b&gt;" in job.hangtrap("report", "--format", "html").stdout

    os.utime(source, (0, (job.directory / "app").stat().st_mtime + 0.001))
    assert finding_of(job)["location"] == location and "nowhere" not in str(finding_of(job))


@pytest.mark.parametrize("change", ["fifo", "link"])
def test_only_a_source_file_is_quoted(job, change):
    source = compile_in(job, "-g")
    job.run("./app")
    secret = shutil.move(source, job.directory / "secret")
    os.mkfifo(source) if change == "fifo" else source.symlink_to(secret)
    assert finding_of(job)["location"]["line"] == LINE and "nowhere" not in str(finding_of(job))


def test_a_name_serves_without_a_line_and_an_offset_without_a_name(job):
    compile_in(job)
    job.run("./app", job="named")
    report = job.report(job.logs / "named")
    assert report["findings"][0]["location"] == {"function": "compare", "file": None, "line": None}
    assert "indices in compare;" in report["findings"][0]["advice"][0]
    assert "No source lines for app: compile with -g." in report["notes"]

    compile_in(job, "-s")
    job.run("./app", job="stripped")
    (finding,) = job.report(job.logs / "stripped")["findings"]
    assert finding["location"]["function"] is None
    assert f"indices at app+{finding['location']['offset']};" in finding["advice"][0]


def test_advice_does_not_point_into_a_library(job):
    crash = "import ctypes, _thread, time; _thread.start_new_thread(ctypes.CDLL(None).strlen, (8,)); time.sleep(60)"
    job.run("/usr/bin/python3", "-c", crash)
    finding = finding_of(job)
    assert finding["id"] == "fault" and finding["location"] is None
    assert finding["advice"][0].startswith("check the pointers and indices;")


def test_a_crash_in_libc_with_no_frame_of_the_users_names_the_library_that_called_it(job):
    start = "import ctypes, _thread, time; _thread.start_new_thread(ctypes.CDLL('libz.so.1').gzopen, (8, b'r'))"
    job.run("/usr/bin/python3", "-c", f"{start}; time.sleep(60)")
    assert "libz.so" in finding_of(job)["summary"]
