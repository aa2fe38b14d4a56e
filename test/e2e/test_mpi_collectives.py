"""Collectives that do not belong together, locks on windows, and ranks that make no progress."""

from dataclasses import replace

import pytest
from harness import MPICH, OPEN_MPI, line_of
from mpi_support import diagnose, first, on, text_of

SOURCE = "mpi/collectives.c"
NO_HELP = ("--mca", "btl_vader_single_copy_mechanism", "none", "--mca", "osc", "pt2pt")
UNAIDED = replace(OPEN_MPI, options=(*OPEN_MPI.options, *NO_HELP))  # it then needs both ranks for a transfer


def at(marker):
    return f"collectives.c:{line_of(SOURCE, f'/* {marker} */')}"


def lasting(report):
    """A loaded machine adds stalls that pass."""
    return {finding["id"] for finding in report["findings"] if not finding["recovered"]}


def report_of(job, mpi, *case):
    return diagnose(job, mpi, 3, mpi.build(SOURCE), *case)


@pytest.mark.parametrize(**on([OPEN_MPI, MPICH]))
@pytest.mark.parametrize(
    ("case", "verdict", "marker", "words"),
    [
        ("sizes", ("collective-mismatch", [0]), "sizes", "passed 1 MiB to MPI_Bcast #1"),
        ("sites", ("collective-mismatch", [2]), "load", "4 times, and rank 0 5 times"),
        ("file", ("collective-mismatch", [2]), "file", "a count of 0"),
        ("lock", ("deadlock", [1, 2]), "claim", "Rank 1 took an exclusive lock on rank 0's window"),
    ],
)
def test_the_guilty_rank_and_line_are_named(job, mpi, case, verdict, marker, words):
    report = report_of(job, mpi, case)
    assert first(report) == verdict and lasting(report) == {verdict[0]}
    assert words in text_of(report) and at(marker) in text_of(report)


@pytest.mark.parametrize(("case", "late"), [("sizes", 2), ("sites", 2), ("lock", 2), ("sender", 0)])
def test_a_sound_program_with_a_late_rank_has_only_a_straggler(job, case, late):
    """Its datatypes differ, but not its sizes; one rank calls from another site; its lock was given back."""
    report = report_of(job, OPEN_MPI, case, "sound")
    assert first(report) == ("straggler", [late]) and lasting(report) == {"straggler"}
    assert "progress" not in text_of(report) and "unlock" not in text_of(report)


@pytest.mark.parametrize(("mpi", "case"), [(UNAIDED, "sender"), (UNAIDED, "target"), (MPICH, "target")])
def test_a_rank_that_makes_no_progress_is_told_how_to(job, mpi, case):
    report = report_of(job, mpi, case)
    assert first(report) == ("straggler", [0])
    assert "makes no progress" in text_of(report) and "asynchronous progress" in text_of(report)
    assert case != "sender" or f"MPI_Isend at {at('sender')}" in text_of(report)
