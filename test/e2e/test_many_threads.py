"""Any number of threads is timed; one that cannot be is unknown, and so causes no action and takes no blame."""

import time

import pytest
from harness import OPEN_MPI, wait_for
from mpi_support import PATIENCE, diagnose, first, open_stalls, start


@pytest.fixture
def program():
    return OPEN_MPI.build("mpi/many_threads.c")


@pytest.mark.parametrize("arguments", [(300, "works"), (1, "works", "cramped")], ids=["the-301st", "with-no-slot"])
def test_work_in_the_last_thread_keeps_the_job_alive(job, program, arguments):
    process = start(job, OPEN_MPI, 3, program, *arguments, timeout="2s", action="abort", grace="1s")
    wait_for(lambda: 0 in {stall["rank"] for stall in open_stalls(job.records())}, "rank 0's stall", PATIENCE)
    time.sleep(3)
    (job.directory / "go").touch()
    assert process.wait(PATIENCE).status == 0
    assert ("no memory to time one more thread" in process.stderr) == ("cramped" in arguments)


def test_a_wait_is_followed_through_the_301st_thread(job, program):
    assert first(diagnose(job, OPEN_MPI, 3, program, 300, "hangs")) == ("straggler", [2])


def test_a_rank_with_an_untimed_thread_is_not_blamed(job, program):
    report = diagnose(job, OPEN_MPI, 3, program, 1, "hangs", "cramped")
    assert report["findings"]
    assert ("straggler", [1]) not in [(finding["id"], finding["ranks"]) for finding in report["findings"]]
    assert [record.get("untimed_threads") for record in job.records("snapshot") if record["rank"] == 1][-1] == 1
