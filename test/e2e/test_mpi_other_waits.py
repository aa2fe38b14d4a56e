"""Hangs in one-sided synchronization, collective file I/O, MPI_Waitsome and MPI_Testsome."""

import pytest
from harness import frames_of, line_of, wait_for
from mpi_support import BOTH, PATIENCE, diagnose, first, ids_of, on, open_stalls, start, text_of, wait_until_hung

SOURCE = "mpi/other_waits.c"
RANKS, LATE, WAITERS = 3, 1, [0, 2]
pytestmark = pytest.mark.parametrize(**on(BOTH))
some = pytest.mark.parametrize("call", ["MPI_Waitsome", "MPI_Testsome"])


def line_with(call):
    return line_of(SOURCE, f"/* {call} */")


def stalled_in(job, call):
    return sorted(stall["rank"] for stall in open_stalls(job.records()) if stall["call"] == call)


def stall_and_recover(job, mpi, call, function):
    process = start(job, mpi, RANKS, mpi.build(SOURCE), call)
    wait_for(lambda: stalled_in(job, call) == WAITERS, "both stalls", PATIENCE)
    wait_until_hung(job, RANKS)
    report = job.report()
    assert first(report) == ("straggler", [LATE]) and call in text_of(report)
    for rank in WAITERS:
        assert (function, line_with(call)) in frames_of(report, rank)
    assert "dawdle" in dict(frames_of(report, LATE))

    (job.directory / "go").touch()
    assert process.wait(PATIENCE).status == 0
    return process


def test_a_fence_that_one_rank_is_late_for_has_a_straggler(job, mpi):
    process = stall_and_recover(job, mpi, "MPI_Win_fence", "fence")
    assert all(f"rank {rank} got {(rank - 1) % RANKS}" in process.stdout for rank in range(RANKS))


def test_a_collective_write_that_one_rank_is_late_for_has_a_straggler(job, mpi):
    stall_and_recover(job, mpi, "MPI_File_write_all", "write_all")
    assert (job.directory / "written").read_text() == "abcABC"


@some
def test_ranks_that_all_wait_for_some_of_the_others_are_a_deadlock(job, mpi, call):
    report = diagnose(job, mpi, RANKS, mpi.build(SOURCE), call)
    assert first(report) == ("deadlock", [0, 1, 2])
    assert call in text_of(report) and "MPI_Irecv from rank 1 (tag 21" in text_of(report)
    for rank in range(RANKS):
        assert ("receive_some", line_with(call)) in frames_of(report, rank)


@some
def test_one_request_with_a_way_out_makes_a_straggler_and_no_deadlock(job, mpi, call):
    report = diagnose(job, mpi, RANKS, mpi.build(SOURCE), call, "late")
    assert first(report) == ("straggler", [LATE])
    assert "deadlock" not in ids_of(report)
