"""Reports on Python jobs name the user's own function and line."""

import json
import shutil
import signal
import sys
from pathlib import Path

import pytest
from harness import MPICH, OPEN_MPI, PROGRAMS, build, conda_prefix, line_of, wait_for
from mpi_support import diagnose, first, start, wait_until_hung
from pythons import interpreter, on_each

RANKS = PROGRAMS / "python/ranks.py"
WITH_MPI4PY = PROGRAMS / "python/with_mpi4py.py"
SPINNER = "größe_数_𠀀"


def at(marker, script=RANKS):
    return line_of(script, f"# {marker}")


def first_screen(job):
    return job.hangtrap("report", env={"LC_ALL": "C.UTF-8"}).stdout.splitlines()[:24]


def assert_named(job, function, marker, script=RANKS):
    """Checks that the first screen blames rank 1, and has the function and its line side by side."""
    lines, location = first_screen(job), job.report()["findings"][0]["location"]
    assert location == {"function": function, "file": str(script), "line": at(marker, script)}
    assert any(line.startswith("Cause") and "rank 1 " in line for line in lines), lines
    assert any(function in line and f"{script.name}:{at(marker, script)}" in line for line in lines), lines


def stacks_of(report, rank):
    return [group["frames"] for group in report["groups"] if rank in group["ranks"]]


def stack_with(report, rank, function):
    (frames,) = [frames for frames in stacks_of(report, rank) if any(frame["function"] == function for frame in frames)]
    return frames


def lines_of(frames):
    """A function's name is qualified from 3.11."""
    return [(f["function"].split(".")[-1], f["line"]) for f in frames if f["language"] == "python"]


def own_lines(frames):
    return lines_of(frame for frame in frames if frame["file"] == str(RANKS))


def seen_by_py_spy(job, rank):
    (pid,) = {record["pid"] for record in job.records("mpi_init") if record["rank"] == rank}
    spy = job.run(conda_prefix("py-spy") / "bin/py-spy", "dump", "--json", "--pid", pid, shim=False)
    assert spy.status == 0, spy.stderr
    # From 3.13 it also shows a stub of the interpreter's, at line 0.
    return sorted([(f["name"], f["line"]) for f in thread["frames"] if f["line"]] for thread in json.loads(spy.stdout))


@on_each
def test_python_frames_are_merged_in_order_and_agree_with_py_spy(job, name):
    process = start(job, MPICH, 2, interpreter(name), RANKS, "loops")
    wait_until_hung(job, 2)
    spied = {rank: seen_by_py_spy(job, rank) for rank in (0, 1)}
    process.kill()
    report = job.report()
    assert first(report) == ("straggler", [1])
    assert_named(job, SPINNER, "spins")

    frames = stack_with(report, 1, SPINNER)
    functions = [SPINNER, "compare", "__init__", "batches", "café", "serve", "loops", "main", "<module>"]
    markers = ["spins", "compares", "sorts", "yields", "iterates", "awaits", "runs", "chooses", "starts"]
    assert own_lines(frames) == list(zip(functions, map(at, markers)))
    order = [frame["function"].split(".")[-1] for frame in frames if frame["function"]]
    assert order.index("compare") < order.index("qsort_r") < order.index("__init__")
    assert "_PyEval_EvalFrameDefault" not in order
    assert own_lines(stack_with(report, 1, "nap")) == [("nap", at("naps"))]
    assert not any("Python" in note for note in report["notes"])
    for rank, stacks in spied.items():
        assert sorted(filter(None, map(lines_of, stacks_of(report, rank)))) == stacks


@on_each
def test_a_rank_that_finalizes_through_an_exception_is_told_so(job, name):
    report = diagnose(job, MPICH, 2, interpreter(name), RANKS, "raises")
    assert first(report) == ("early-finalize", [1])
    assert_named(job, "load", "throws")
    screen = "\n".join(first_screen(job))
    assert "through an uncaught exception, KeyError" in screen and "python -m mpi4py ranks.py" in screen
    assert not any(b"SESAME" in path.read_bytes() for path in job.logs.glob("*/*"))


def test_an_exception_is_found_while_exit_handlers_run(job):
    assert first(diagnose(job, MPICH, 2, sys.executable, RANKS, "raises_with_a_handler")) == ("early-finalize", [1])
    assert_named(job, "load", "throws")


@pytest.mark.parametrize(
    ("scenario", "marker", "finding"),
    [("loops", "spins", "straggler"), ("sleeps", "waits", "straggler"), ("raises", "parses", "early-finalize")],
)
def test_an_mpi4py_rank_is_named_with_its_own_line(job, scenario, marker, finding):
    report = diagnose(job, OPEN_MPI, 2, sys.executable, WITH_MPI4PY, scenario)
    assert first(report) == (finding, [1])
    assert_named(job, scenario, marker, WITH_MPI4PY)
    assert f"with_mpi4py.py:{at('sums', WITH_MPI4PY)}" in "\n".join(first_screen(job))


def test_under_python_m_mpi4py_the_abort_is_traced_to_its_exception(job):
    assert job.run(*OPEN_MPI.command(2, sys.executable, "-m", "mpi4py", WITH_MPI4PY, "raises")).status != 0
    report = job.report()
    assert first(report) == ("fault", [1]) and "after an uncaught" in report["findings"][0]["summary"]
    assert_named(job, "raises", "parses", WITH_MPI4PY)


def test_ranks_group_by_their_lines_in_every_format_though_one_keeps_the_gil(job):
    diagnose(job, MPICH, 4, sys.executable, RANKS, "holds_the_gil")
    assert_named(job, "holds_the_gil", "holds")
    text = job.hangtrap("report").stdout.splitlines()
    assert any(f"ranks.py:{at('meets here')}" in line and line.endswith(" 0,2") for line in text)
    assert any(f"ranks.py:{at('meets elsewhere')}" in line and line.endswith(" 3") for line in text)
    for form in ("json", "dot", "html"):
        assert "holds_the_gil" in job.hangtrap("report", "--format", form).stdout


@pytest.mark.parametrize(("scenario", "marker"), [("crashes", "faults"), ("aborts", "gives up")])
def test_a_crash_has_its_python_line(job, scenario, marker):
    assert job.run(*MPICH.command(2, sys.executable, RANKS, scenario)).status != 0
    assert first(job.report()) == ("fault", [1])
    assert_named(job, scenario, marker)


def test_an_exception_that_follows_a_childs_crash_is_not_its_cause(job):
    assert job.run(*MPICH.command(2, sys.executable, RANKS, "outlives_a_crash")).status != 0
    assert job.records("python_exception") and first(job.report()) == ("fault", [1])
    assert_named(job, "crashes", "faults")


def test_a_terminated_rank_has_the_innermost_lines_of_a_deep_stack(job):
    process = start(job, MPICH, 2, sys.executable, RANKS, "recurses", timeout="1h")
    (pid,) = {record["pid"] for record in job.wait_for_records("mpi_init", 2) if record["rank"] == 1}
    wait_for(lambda: "nanosleep" in Path(f"/proc/{pid}/wchan").read_text(), "its sleep")
    job.run("kill", f"-{signal.SIGTERM.value}", pid, shim=False)
    process.wait()
    lines = own_lines(stack_with(job.report(), 1, "descend"))
    assert lines[:100] == [("descend", at("rests"))] + [("descend", at("descends"))] * 99


def test_a_shared_python_that_a_program_loads_runs_between_its_frames(job):
    prefix, script = conda_prefix("python3.14"), job.directory / "plugin.py"
    script.write_text(f"import runpy, sys; sys.argv[1:] = ['holds_the_gil']; runpy.run_path({str(RANKS)!r})")
    host = [build("python_host.c"), prefix / "lib/libpython3.14.so", script]
    report = diagnose(job, MPICH, 2, *host, env={"PYTHONHOME": prefix})
    assert_named(job, "holds_the_gil", "holds")
    order = [(frame["function"], frame["line"]) for frame in stack_with(report, 1, "holds_the_gil")]
    assert order.index(("<module>", 1)) + 1 == order.index(("run_script", line_of("python_host.c", "/* hosts")))


def test_an_installed_program_is_the_users_code(job):
    package = job.directory / "site-packages/solver"
    package.mkdir(parents=True)
    shutil.copy(RANKS, package / "__main__.py")
    diagnose(job, MPICH, 2, sys.executable, "-m", "solver", "holds_the_gil", env={"PYTHONPATH": package.parent})
    assert any(f"__main__.py:{at('holds')}" in line for line in first_screen(job))
