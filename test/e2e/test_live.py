"""hangtrap status and hangtrap dump, on running jobs."""

import json
import os
import re
import signal
import time

import pytest
from harness import COMMAND, MPICH, faketime_library, frames_of, line_of, wait_for
from made_logs import MadeJob

SOURCE = "report_job.c"


def start_waiting_job(job):
    """Starts three ranks that wait, with no stall, until the file "go" exists."""
    process = job.start(*MPICH.command(3, MPICH.build(SOURCE), "sleep"), heartbeat="200ms", timeout="10m")
    wait_for(lambda: re.search(r"in MPI_Allreduce.* 2 ranks", job.hangtrap("status").stdout), "the ranks to wait", 60)
    return process


def finish(job, process):
    (job.directory / "go").touch()
    assert process.wait().status == 0


def test_status_shows_each_ranks_call_and_line_and_writes_nothing(job):
    process = start_waiting_job(job)
    shown = job.hangtrap("status")
    assert shown.status == 0
    assert re.match(r"job \S+: 3 ranks on 1 node, running\n", shown.stdout)
    assert re.search(rf"{SOURCE}:{line_of(SOURCE, 'reduces')}  in MPI_Allreduce.* 2 ranks  0,2\n", shown.stdout)
    assert re.search(r"after MPI_Sendrecv.* 1 rank   1\n", shown.stdout)
    assert not list(job.logs.glob("*/request")) and not job.records("snapshot")

    finish(job, process)
    assert re.search(r"ended\n\n  exited +3 ranks  0-2\n", job.hangtrap("status").stdout)


def test_status_calls_a_killed_job_silent_and_dump_gives_up(job):
    process = start_waiting_job(job)
    for record in job.records("start"):
        os.kill(record["pid"], signal.SIGSTOP)  # so that none sees another die
    process.kill()
    wait_for(lambda: "not responding" in job.hangtrap("status").stdout, "the heartbeat to be missed")
    assert "no heartbeat; last seen" in job.hangtrap("status").stdout

    shown = job.hangtrap("dump", "--wait", "500ms")
    assert (shown.status, shown.stdout) == (2, "")
    assert "did not answer within 500ms" in shown.stderr


@pytest.mark.parametrize("skew", [-86400, 86400])
def test_status_trusts_a_changing_file_over_its_time(job, skew):
    state = MadeJob(job, ["a", "a"]).write_state("MPI_Barrier")
    os.utime(state, (0, time.time() + skew))
    process = job.start(COMMAND, "status", shim=False)
    wait_for(lambda: os.utime(state, (0, time.time() + skew)) or process.status is not None, "status")
    assert ", running\n\n  in MPI_Barrier for 5s    2 ranks  0-1\n" in process.stdout


def test_a_reader_whose_clock_is_ahead_does_not_take_a_running_job_for_killed(job):
    process = start_waiting_job(job)
    ahead = {"LD_PRELOAD": faketime_library(), "FAKETIME": "+8h", "NO_FAKE_STAT": 1}
    assert job.hangtrap("report", env=ahead).status == 0
    finish(job, process)


def test_a_job_that_is_suspended_and_resumed_whole_has_no_finding(job):
    process = job.start(*MPICH.command(3, MPICH.build(SOURCE), "sleep"), timeout="6s", action="abort", grace=0)
    job.wait_for_records("mpi_init", 3)
    members = process.members()
    for number, pause in ((signal.SIGSTOP, 7), (signal.SIGCONT, 0.7)):
        for pid in members:
            os.kill(pid, number)
        time.sleep(pause)
    finish(job, process)
    assert job.report()["findings"] == [] and not job.records("stall")


def test_dump_gets_fresh_stacks_each_time_and_the_job_goes_on(job):
    process = start_waiting_job(job)
    report = json.loads(job.hangtrap("dump", "--format", "json").stdout)
    assert report["findings"] == []
    assert ("step", line_of(SOURCE, "reduces")) in frames_of(report, 2)
    assert "wait_for_file" in [function for function, _ in frames_of(report, 1)]

    shown = job.hangtrap("dump")
    assert (shown.status, shown.stderr) == (0, "")
    assert re.search(r"MPI_Allreduce.* 2 ranks  0,2\n", shown.stdout)
    assert len({record["round"] for record in job.records("snapshot")}) == 2

    finish(job, process)
    assert job.report()["findings"] == []
    ended = job.hangtrap("dump")
    assert ended.status == 2 and "has ended" in ended.stderr


def test_dump_asks_again_when_a_stall_replaces_its_request(job):
    request = MadeJob(job, ["a", "a"]).write_state("MPI_Barrier").with_name("request")
    job.start(COMMAND, "dump", "--wait", "10m", shim=False)
    asked = wait_for(lambda: request.exists() and request.read_text(), "the request")
    assert asked.startswith("dump ")
    request.write_text("stall s1\n")
    wait_for(lambda: request.read_text() == asked, "the same request")


def test_dump_does_not_wait_for_a_stopped_rank(job):
    start_waiting_job(job)
    os.kill(next(record["pid"] for record in job.records("start") if record["rank"] == 1), signal.SIGSTOP)
    shown = job.hangtrap("dump", "--wait", "10m")
    assert shown.stderr == ""
    assert re.search(r"stopped.* 1 rank   1\n", shown.stdout)
