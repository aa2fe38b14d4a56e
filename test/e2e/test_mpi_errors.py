"""Errors that MPI finds, leaked handles and threads beyond their level: each is named, with its rank and line."""

import os
import random
import re

import pytest
from harness import MPICH, MPICH_5, OPEN_MPI, OPEN_MPI_5, line_of
from mpi_support import BOTH, PATIENCE, diagnose, first, ids_of, on, text_of

SOURCE = "mpi/misuse.c"
EVERY_MPI = [OPEN_MPI, MPICH, OPEN_MPI_5, MPICH_5]
MESSAGE = "buffer count datatype tag rank communicator"
DATA = "buffer count datatype communicator"
ARGUMENTS = dict.fromkeys(["Send", "Isend", "Recv", "Irecv", "Sendrecv"], MESSAGE)
ARGUMENTS |= dict.fromkeys(["Bcast", "Gather", "Scatter"], f"{DATA} root")
ARGUMENTS |= {"Allgather": DATA, "Alltoall": DATA, "Allreduce": f"{DATA} operation", "Reduce": f"{DATA} operation root"}


def bad_arguments():
    """One call for each argument, on some MPI; with ALL_BAD_ARGUMENTS set, every combination."""
    pairs = [(call, argument) for call, arguments in ARGUMENTS.items() for argument in arguments.split()]
    if os.environ.get("ALL_BAD_ARGUMENTS"):
        return [(mpi, *pair) for mpi in EVERY_MPI for pair in pairs]
    sample = {argument: call for call, argument in random.Random(1).sample(pairs, len(pairs))}
    misnamed = [(OPEN_MPI, "Reduce", "datatype"), (MPICH, "Allreduce", "count")]  # by the MPI's own error class
    return misnamed + [(EVERY_MPI[i % 4], call, argument) for i, (argument, call) in enumerate(sorted(sample.items()))]


def at(marker):
    return f"misuse.c:{line_of(SOURCE, marker)}"


def fail(job, mpi, *arguments, ranks=4, **options):
    assert job.run(*mpi.command(ranks, mpi.build(SOURCE), *arguments), limit=PATIENCE, **options).status != 0
    return job.report()


@pytest.mark.parametrize(("mpi", "call", "argument"), bad_arguments(), ids=lambda value: getattr(value, "name", value))
def test_a_bad_argument_is_named_with_its_rank_call_and_line(job, mpi, call, argument):
    culprit = 1 + len(call + argument) % 3
    process = job.run(*mpi.command(4, mpi.build("mpi/bad_argument.c"), call, argument, culprit), limit=PATIENCE)
    report = job.report()
    finding = report["findings"][0]
    assert process.status != 0 and finding["ranks"] == [culprit]
    assert finding["location"]["line"] == line_of("mpi/bad_argument.c", f"CALL({call},")
    assert f"MPI_{call}" in text_of(report)
    if finding["id"] == "fault":
        assert "SIGSEGV" in finding["summary"], "the MPI did not check it"
    else:
        assert (finding["id"], finding["confidence"], ids_of(report)) == ("mpi-error", "certain", {"mpi-error"})
        assert re.search(rf"check the (\w+ and the )?{argument}", text_of(report)) or argument == "buffer"


@pytest.mark.parametrize(**on([*BOTH, MPICH_5]))
def test_a_truncation_gives_both_sizes_and_the_senders_line_and_keeps_the_exit_status(job, mpi):
    command = mpi.command(4, mpi.build(SOURCE), "truncated")
    assert job.run(*command, limit=PATIENCE).status == job.run(*command, shim=False, limit=PATIENCE).status != 0
    report = job.report()
    assert first(report) == ("mpi-error", [2])
    assert f"MPI_ERR_TRUNCATE from MPI_Recv in truncated at {at('too little room')}" in text_of(report)
    assert f"512 bytes, but rank 0 sent 800 bytes with MPI_Send in truncated at {at('sends too much')}" in text_of(
        report
    )


@pytest.mark.parametrize(**on(BOTH))
@pytest.mark.parametrize(
    ("way", "rank", "receiver", "send", "sender"),
    [
        ("truncated_request", 2, "completes too little", "1 sent 800 bytes with MPI_Isend", "starts too much"),
        ("truncated_exchange", 2, "swaps", "1 sent 800 bytes with MPI_Sendrecv", "swaps"),
        ("truncated_collective", 3, "expects too little", "0 sent 800 bytes with MPI_Bcast", "gives too much"),
    ],
    ids=["request", "exchange", "collective"],
)
def test_so_does_a_truncation_in_a_wait_an_exchange_or_a_collective(job, mpi, way, rank, receiver, send, sender):
    report = fail(job, mpi, way, timeout="20s", action="abort")  # in case the message comes early
    assert first(report) == ("mpi-error", [rank])
    assert report["findings"][0]["location"]["line"] == line_of(SOURCE, receiver)
    assert f"512 bytes, but rank {send} in {way} at {at(sender)}" in text_of(report)


def test_a_truncation_that_leaves_open_mpi_waiting_is_not_blamed_on_the_network(job):
    report = diagnose(job, OPEN_MPI, 4, OPEN_MPI.build(SOURCE), "truncated_early")
    assert first(report) == ("mpi-error", [2])
    assert f"rank 1 sent 800 bytes with MPI_Isend in truncated_request at {at('starts too much')}" in text_of(report)


@pytest.mark.parametrize(**on(BOTH))
@pytest.mark.parametrize(
    ("way", "summary", "marker"),
    [
        ("unwatched", "got MPI_ERR_COMM from (MPI_Comm_size|an MPI call) in unwatched", "asks nothing"),
        ("too_early", "called MPI_Comm_rank before MPI_Init, in too_early", "comes too early"),
        ("too_late", "called MPI_Barrier after MPI_Finalize, in too_late", "comes too late"),
    ],
    ids=["unwatched", "too_early", "too_late"],
)
def test_a_call_that_is_unwatched_or_outside_the_lifetime_of_mpi_is_named(job, mpi, way, summary, marker):
    report = fail(job, mpi, way, ranks=2)
    assert ids_of(report) == {"mpi-error"}
    assert re.search(f"{summary} at {at(marker)}", text_of(report))


@pytest.mark.parametrize(**on(BOTH))
def test_an_ignored_error_comes_before_the_stall_that_it_causes(job, mpi):
    report = diagnose(job, mpi, 4, mpi.build(SOURCE), "ignored")
    assert first(report) == ("mpi-error", [3])
    assert f"check the rank (4) of MPI_Send at {at('passes the last rank')}" in text_of(report)


def test_a_leak_that_exhausts_mpi_comes_before_the_error(job):
    report = fail(job, MPICH, "communicators", 100000, ranks=2)
    assert [(finding["id"], finding["ranks"]) for finding in report["findings"]] == [
        ("handle-leak", [1]),
        ("mpi-error", [1]),
    ]
    assert f"made at {at('leaks communicators')} needs MPI_Comm_free" in text_of(report)


@pytest.mark.parametrize(
    ("mpi", "kind", "count"),
    [(OPEN_MPI, "datatypes", 2500), (OPEN_MPI, "requests", 20000), (MPICH, "windows", 1005)],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_leak_beside_another_failure_is_mentioned_after_it(job, mpi, kind, count):
    fault, leak = fail(job, mpi, kind, count, "abort", ranks=2)["findings"]
    assert (fault["id"], leak["id"], leak["ranks"], leak["confidence"]) == ("fault", "handle-leak", [1], "possible")
    assert f"leaks {kind}" in leak["summary"] and at(f"leaks {kind}") in leak["summary"]


def test_two_threads_in_mpi_at_once_are_named_with_both_lines(job):
    report = diagnose(job, OPEN_MPI, 2, OPEN_MPI.build(SOURCE), "two_threads")
    assert first(report) == ("thread-level", [1])
    for text in (at("first thread */"), at("second thread */"), "MPI_THREAD_FUNNELED", "MPI_Init_thread"):
        assert text in text_of(report)


@pytest.mark.parametrize(**on(BOTH))
def test_handled_errors_freed_handles_and_threads_that_take_turns_are_no_finding(job, mpi):
    assert job.run(*mpi.command(2, mpi.build(SOURCE), "near_misses"), limit=PATIENCE).status == 0
    assert job.report()["findings"] == []
    assert 2 <= len(job.records("mpi_error")) < 30 and not job.records("mpi_threads")
    assert [record["live"] < 1000 for record in job.records("mpi_handles")] == [False, True]
