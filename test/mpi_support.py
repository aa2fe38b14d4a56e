"""Runs MPI programs until they hang, on the system's MPIs or on those that `make check-conda` installs."""

import os
import time

from harness import INTEL_MPI, MPICH, MVAPICH, OPEN_MPI, OPEN_MPI_5, OPEN_MPI_UCX, wait_for

if os.environ.get("CONDA_MPIS"):
    ALL = BOTH = [OPEN_MPI_5, INTEL_MPI, MVAPICH]
else:
    BOTH = [OPEN_MPI, MPICH]
    ALL = [OPEN_MPI, OPEN_MPI_UCX, MPICH]

TIMEOUT = 1.0
PATIENCE = 120


def start(job, mpi, ranks, *argv, **options):
    """Starts a job that reports stalls soon, and returns once its ranks are past start-up."""
    options.setdefault("timeout", TIMEOUT)
    process = job.start(*mpi.command(ranks, *argv), **options)
    wait_for(lambda: process.stdout.count("started") >= ranks or process.status is not None, "the ranks", PATIENCE)
    return process


def open_stalls(records):
    stalls = {}
    for record in records:
        if record["type"] == "stall" and not record.get("listener"):
            stalls[record["pid"], record["tid"]] = record
        elif record["type"] == "recovered":
            stalls.pop((record["pid"], record["tid"]), None)
        elif record["type"] == "mpi_init":
            stalls.pop((record["pid"], record["pid"]), None)
    return list(stalls.values())


def wait_until_hung(job, answers, process=None):
    """Waits for a stall that `answers` ranks have answered, and that outlasts the passing ones which a loaded
    machine causes. Also returns if `process` ends."""
    last = {"changes": -1, "since": 0}

    def hung():
        records = job.records()
        # A process with many threads writes its snapshot in parts.
        changes = sum(record["type"] in ("stall", "recovered", "snapshot") for record in records)
        if changes != last["changes"]:
            last.update(changes=changes, since=time.monotonic())
        rounds = {stall.get("round") for stall in open_stalls(records)}
        answered = {record["rank"] for record in records if record["type"] == "snapshot" and record["round"] in rounds}
        settled = len(answered) >= answers and time.monotonic() - last["since"] > TIMEOUT / 2
        return settled or (process and process.status is not None)

    wait_for(hung, "a lasting stall", PATIENCE)


def diagnose(job, mpi, ranks, *argv, answers=None, **options):
    """Runs a program until it hangs, and returns the report."""
    process = start(job, mpi, ranks, *argv, **options)
    wait_until_hung(job, answers or ranks)
    process.kill()
    return job.report()


def first(report):
    """Returns the id and ranks of the first finding."""
    assert report["findings"], "no finding"
    return report["findings"][0]["id"], report["findings"][0]["ranks"]


def text_of(report):
    """Returns all that the first finding says."""
    finding = report["findings"][0]
    return "\n".join([finding["summary"], *finding["evidence"], *finding["advice"]])


def ids_of(report):
    return {finding["id"] for finding in report["findings"]}


def on(mpis):
    """Returns the arguments of pytest.mark.parametrize that run a test on these MPIs."""
    return {"argnames": "mpi", "argvalues": mpis, "ids": [mpi.name for mpi in mpis]}
