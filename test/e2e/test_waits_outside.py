"""Waits outside MPI name the holder of the lock, the other end, or the child."""

import fcntl
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest
from harness import line_of, verdicts, wait_for
from made_logs import MadeJob
from mpi_support import BOTH, diagnose, first, ids_of, start, text_of

SOURCE = "mpi/outside.c"
# What is read here does not depend on the MPI, so the cases take turns; SWAP_MPIS=1 gives each the other one.
ONE, OTHER = BOTH[:: -1 if os.environ.get("SWAP_MPIS") else 1]


def at(marker):
    return f"outside.c:{line_of(SOURCE, f'/* {marker} */')}"


def hang(job, mpi, ranks, *argv, **options):
    return diagnose(job, mpi, ranks, mpi.build(SOURCE), *argv, **options)


@pytest.mark.parametrize(("kind", "mpi"), [("flock", ONE), ("fcntl", OTHER), ("ofd", ONE)])
def test_a_file_lock_that_a_waiting_rank_holds_is_a_deadlock(job, kind, mpi):
    report = hang(job, mpi, 3, "lock", kind)
    assert first(report) == ("deadlock", [1, 2])
    assert "results.dat, held by rank 1" in text_of(report) and "take_lock" in text_of(report)
    assert "Rank 1 is in MPI_Barrier" in text_of(report) and "another thread" not in text_of(report)


@pytest.mark.parametrize(("path", "shared"), [("/lustre/results.dat", True), ("/tmp/results.dat", False)])
def test_a_lock_is_followed_to_another_host_unless_each_has_its_own_file(job, path, shared):
    """On made-up logs: each of two ranks holds a byte of the file, and waits for the other's."""
    made = MadeJob(job, ["n1", "n2"])
    for rank in (0, 1):
        held, wanted = ({"kind": "fcntl", "exclusive": True, "start": byte, "end": byte} for byte in (rank, 1 - rank))
        thread = {"tid": 100 + rank, "main": True, "states": "SSS", "unwoken": True, "syscall": "fcntl"}
        threads = [thread | {"file": path, "fd": 3, "lock": wanted}]
        locks = [held | {"file": path, "fd": 3}]
        made.log(rank, 9, "snapshot", round="d1", reason="dump", interval=0.12, locks=locks, threads=threads)
    assert (("deadlock", [0, 1]) in verdicts(job.report())) == shared


def test_the_holder_of_a_lock_is_the_straggler_if_it_is_only_slow(job):
    report = hang(job, OTHER, 3, "lock", "slow")
    assert first(report) == ("straggler", [1]) and "deadlock" not in ids_of(report)


def test_a_lock_that_is_held_briefly_is_no_deadlock(job):
    report = hang(job, ONE, 3, "brief")
    assert first(report) == ("straggler", [1, 2]) and "deadlock" not in ids_of(report)


def test_a_holder_outside_the_job_is_named(job):
    with (job.directory / "results.dat").open("w") as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        report = hang(job, OTHER, 2, "outsider")
    assert first(report) == ("straggler", [1])
    assert f"held by process {os.getpid()} " in text_of(report)


@pytest.mark.parametrize(
    ("variant", "mpi", "words"), [("cycle", ONE, at("wants the cache")), ("join", OTHER, "to end")]
)
def test_threads_that_wait_for_each_other_are_a_deadlock(job, variant, mpi, words):
    report = hang(job, mpi, 2, "mutex", variant)
    assert first(report) == ("deadlock", [1]) and report["findings"][0]["confidence"] == "certain"
    assert f"flush_cache at {at('wants the mesh')}, waits for a mutex that the main thread holds" in text_of(report)
    assert "update_mesh" in text_of(report) and words in text_of(report)


def test_a_cycle_of_mutexes_is_found_when_a_job_is_terminated(job):
    """The signal lands on the main thread, in the middle of its wait."""
    process = start(job, OTHER, 2, OTHER.build(SOURCE), "mutex", "cycle", timeout="1h")
    (pid,) = {record["pid"] for record in job.wait_for_records("mpi_init", 2) if record["rank"] == 1}
    on_mutex = re.compile(r"\d+ \w+ 0x80 0x2 ")  # a private FUTEX_WAIT on a contended word
    tasks = Path(f"/proc/{pid}/task")
    wait_for(lambda: sum(bool(on_mutex.match(path.read_text())) for path in tasks.glob("*/syscall")) == 2, "the cycle")
    os.kill(pid, signal.SIGTERM)
    process.wait()
    assert first(job.report()) == ("deadlock", [1])


@pytest.mark.parametrize(("variant", "mpi"), [("held", OTHER), ("timed", ONE)])
def test_a_mutex_that_may_yet_be_released_is_no_deadlock(job, variant, mpi):
    report = hang(job, mpi, 2, "mutex", variant)
    assert first(report) == ("straggler", [1]) and "deadlock" not in ids_of(report)
    assert re.search(r"held by thread \d+, which is in flush_cache", text_of(report))


@pytest.mark.parametrize(
    ("variant", "mpi", "pattern"),
    [
        ("tcp", ONE, r"(?s)TCP connection to 127\.0\.0\.1:\d+.*has not accepted"),
        ("unix", OTHER, r"poll on a Unix connection to licence"),
    ],
)
def test_a_silent_server_is_named(job, variant, mpi, pattern):
    report = hang(job, mpi, 2, "server", variant)
    assert first(report) == ("straggler", [1])
    assert re.search(pattern, text_of(report))
    assert re.search(r"The other end belongs to rank 0 on \S+ which is in MPI_Barrier", text_of(report))


def test_a_wait_for_standard_input_is_told_as_that(job):
    report = hang(job, OTHER, 2, "input", popen={"stdin": subprocess.PIPE})
    assert first(report) == ("straggler", [0])
    assert "read on standard input" in text_of(report) and at("reads") in text_of(report)


@pytest.mark.parametrize(("variant", "mpi", "words"), [("waited", ONE, "a child to exit"), ("piped", OTHER, "a pipe")])
def test_a_child_that_is_slow_is_named(job, variant, mpi, words):
    report = hang(job, mpi, 2, "child", variant)
    assert first(report) == ("straggler", [1]) and "fault" not in ids_of(report)
    assert words in text_of(report) and "(sh, running sleep)" in text_of(report)


@pytest.mark.parametrize(
    ("variant", "mpi", "words"),
    [("crashes", ONE, f"SIGSEGV in load_batch at {at('crashes')}"), ("killed", OTHER, "killed by SIGKILL")],
)
def test_a_dead_child_comes_before_the_rank_that_waits_for_it(job, variant, mpi, words):
    report = hang(job, mpi, 2, "child", variant)
    assert [(finding["id"], finding["ranks"]) for finding in report["findings"]] == [("fault", [1]), ("straggler", [1])]
    assert words in text_of(report) and at("reads") in text_of(report)


def test_a_crash_that_the_rank_got_over_does_not_come_first(job):
    assert first(hang(job, OTHER, 2, "child", "handled")) == ("straggler", [1])
