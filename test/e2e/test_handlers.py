"""The program's handlers for faults: those that it survives, those that end it, and what they see."""

import re

import pytest
from harness import MPICH, OPEN_MPI, verdicts
from made_logs import MadeJob
from puppets import QUICK, puppet

ESCAPES = ["siglongjmp", "longjmp", "setcontext", "throw", "skip"]


def handlers(optimization="-O1"):
    return puppet("handlers.cc", optimization, "-fnon-call-exceptions", compiler="g++")


def signals_logged(job):
    return [fault["signal"] for fault in job.records("fault")]


def outlast_the_check(job, process):
    """Returns once the watchdog has had a look at a fault that is older than the timeout."""
    process.wait_for_output("survived")
    job.wait_for_records("start")
    while not any(thread.get("outside", 0) > 1 for each in job.records("snapshot") for thread in each["threads"]):
        assert job.hangtrap("dump").status in (0, 1)


@pytest.mark.parametrize("escape", ESCAPES)
def test_a_survived_signal_is_not_blamed_for_a_later_end(job, escape):
    program = handlers()
    for when in ("watched", "unwatched"):
        process = job.run(program, "SIGILL", escape, "exit", when)
        assert (process.status, process.stdout, process.stderr) == (3, "survived\n", "")
    assert signals_logged(job) == []
    job.run(program, "SIGILL", escape, "raise", "watched")
    assert signals_logged(job) == ["SIGBUS"]


@pytest.mark.parametrize(
    ("cause", "escape", "wait", "optimization"),
    [
        ("SIGILL", "siglongjmp", "sleep", "-O1"),
        ("SIGILL", "longjmp", "sleep", "-O0"),
        ("SIGILL", "longjmp", "spin", "-O0"),
        ("SIGABRT", "longjmp", "sleep", "-O0"),
        ("SIGSEGV", "throw", "spin", "-O1"),
    ],
)
def test_a_survived_signal_is_not_taken_for_a_handler_that_hangs(job, cause, escape, wait, optimization):
    outlast_the_check(job, job.start(handlers(optimization), cause, escape, wait, "watched", **QUICK))
    assert signals_logged(job) == []


@pytest.mark.parametrize(("wait", "optimization"), [("sleep", "-O0"), ("sleep", "-O2"), ("spin", "-O0")])
def test_a_handler_that_hangs_on_the_threads_own_stack_is_a_fault(job, wait, optimization):
    job.start(handlers(optimization), "SIGILL", wait, "", "watched", **QUICK)
    (fault,) = job.wait_for_records("fault")
    assert fault["unfinished"] and fault["signal"] == "SIGILL" and fault["address"]
    report = job.report()
    assert verdicts(report) == [("fault", [0])] and report["findings"][0]["confidence"] == "likely"


@pytest.mark.parametrize("when", ["watched", "unwatched"])
@pytest.mark.parametrize("ending", ["exit", "_exit", "abort", "raise"])
def test_a_handler_that_ends_the_process_from_the_threads_own_stack_keeps_the_first_fault(job, ending, when):
    argv = (handlers(), "SIGILL", ending, "", when)
    assert job.run(*argv).status == job.run(*argv, shim=False).status
    (fault,) = job.records("fault")
    assert fault["signal"] == "SIGILL" and fault["address"]


@pytest.mark.parametrize("cause", ["SIGILL", "SIGSEGV", "SIGABRT"])
def test_a_handler_sees_no_frame_of_the_shim(job, cause):
    argv = (handlers(), cause, "trace", "", "watched")
    plain, shimmed = job.run(*argv, shim=False), job.run(*argv)
    assert "frames" in plain.stdout and (shimmed.status, shimmed.stdout) == (plain.status, plain.stdout)
    assert signals_logged(job) == [cause]


@pytest.mark.parametrize(("mpi", "how"), [(OPEN_MPI, "segv"), (OPEN_MPI, "abort"), (MPICH, "segv")])
def test_the_mpis_own_crash_trace_reads_as_without_the_shim(job, mpi, how):
    """Under this MPICH, the trace is UCX's."""
    command = mpi.command(1, mpi.build("mpi/crash.c"), how)
    plain, shimmed = (
        re.findall(r"(\d+)\]? +(/\S+\(\S*\))", job.run(*command, shim=shim, limit=120).stderr) for shim in (False, True)
    )
    assert len(plain) > 3 and shimmed == plain
    assert verdicts(job.report()) == [("fault", [0])]


@pytest.mark.parametrize(
    ("later", "keys", "expected"),
    [
        ("=70 80 20 10", {}, ["stall"]),
        ("=70 ~80 ~20 ~10", {}, ["stall", "fault"]),
        ("=70 ~80 ~20 ~10", {"handler": "60"}, ["fault", "stall"]),
        ("=70 60 50 40 30 10", {}, ["fault", "stall"]),
    ],
    ids=["seen elsewhere", "not seen", "proved by the shim", "seen in the handler"],
)
def test_an_unfinished_fault_comes_before_a_stall_only_with_proof(job, later, keys, expected):
    made = MadeJob(job, ["a", "a"])
    made.append(0, {"type": "stack", "id": "1", "frames": "=40 30 10"})
    made.append(0, {"type": "stack", "id": "2", "frames": later})
    made.fault(0, 5, "SIGILL", unfinished=True, stack="1", **keys)
    made.stall(1, 70, "r", "cuModuleLoad")
    made.snapshot(0, 70.2, "r", stack="2")
    assert [finding["id"] for finding in job.report()["findings"] if finding["id"] != "gpu-wait"] == expected
