"""Jobs whose ranks sleep outside any watched call, and jobs that fail for no reason that a rule knows."""

import json
import time

import pytest
from cluster import Cluster
from harness import MPICH, OPEN_MPI, line_of, verdicts, wait_for
from mpi_support import diagnose, first, on, start, text_of

SOURCE = "mpi/naps.c"
QUIET = {"OMPI_MCA_mpi_yield_when_idle": 1}


def naps(job, ranks, mode, **settings):
    return start(job, OPEN_MPI, ranks, OPEN_MPI.build(SOURCE), mode, env=QUIET, **{"timeout": "off"} | settings)


def dump(job):
    return json.loads(job.hangtrap("dump", "--format", "json").stdout)


def test_the_idle_timeout_ends_the_job_and_names_the_rank_that_differs(job):
    process = naps(job, 3, "stuck", timeout_idle="2s", action="abort", grace="200ms")

    assert process.wait().status == 124
    report = job.report()
    assert verdicts(report) == [("idle", [2])]
    assert report["findings"][0]["location"]["line"] == line_of(SOURCE, "blocked here")


def test_an_idle_job_runs_the_on_stall_program_and_recovers_when_it_wakes(job):
    hook = job.directory / "hook"
    hook.write_text('#!/bin/sh\necho "[$HANGTRAP_STALL_CALL]" >>called\n')
    hook.chmod(0o755)
    process = naps(job, 2, "steps", timeout_idle="1s", on_stall=hook)

    called = job.directory / "called"
    assert wait_for(lambda: called.exists() and called.read_text(), "the hook").startswith("[]\n")
    (job.directory / "release").touch()
    assert process.wait().status == 0
    assert job.records("recovered")[0]["tid"] == 0
    assert all(finding["recovered"] for finding in job.report()["findings"])


def test_a_dump_of_sleeping_ranks_is_a_finding_only_while_they_sleep(job):
    process = naps(job, 2, "woken")

    assert wait_for(lambda: verdicts(dump(job)), "a finding") == [("idle", [0, 1])]
    (job.directory / "release").touch()
    assert process.wait().status == 0
    assert "No findings." in job.hangtrap("report").stdout


def test_a_job_that_sleeps_by_design_is_not_idle(job):
    process = naps(job, 2, "steps", timeout_idle="20s", action="abort").wait_for_output("step")
    time.sleep(2.6)

    assert verdicts(dump(job)) == []
    assert process.status is None


def test_work_on_another_host_holds_back_the_idle_timeout(job):
    cluster = Cluster(job, 2)
    command = cluster.on("login", *cluster.launcher(MPICH, per_host=1), MPICH.build(SOURCE), "working")
    process = job.start(*command, timeout_idle="1s", action="abort", grace="100ms")
    wait_for(lambda: process.stdout.count("started") == 2, "the ranks")
    time.sleep(3)
    (job.directory / "release").touch()

    assert process.wait().status == 0
    assert job.records("stall") == []


def test_a_job_that_failed_is_never_without_a_word(job):
    assert naps(job, 2, "fail").wait().status == 3

    for form in ("text", "dot", "html"):
        shown = job.hangtrap("report", "--format", form).stdout
        assert "Cause not established: rank 1 on" in shown and "No findings" not in shown


@pytest.mark.parametrize(**on([OPEN_MPI, MPICH]))
def test_a_rank_that_hangs_before_mpi_init_is_a_straggler_with_a_stack(job, mpi):
    job.start(*mpi.command(2, mpi.build(SOURCE), "late"), env=QUIET, timeout="2s")
    job.wait_for_records("start", 2)
    wait_for(lambda: "in MPI_Init" in job.hangtrap("status").stdout, "the status")
    assert "no log" not in job.hangtrap("status").stdout
    job.wait_for_records("snapshot", 2)

    report = job.report()
    assert first(report) == ("straggler", [1]) and "await_release" in text_of(report)


def test_the_wrong_launcher_is_a_finding_even_if_all_exit_well(job):
    assert job.run(*OPEN_MPI.command(2, MPICH.build(SOURCE))).status == 0

    report = job.report()
    assert verdicts(report) == [("wrong-launcher", [0, 1])]
    assert "Open MPI's mpirun" in text_of(report) and "MPICH" in text_of(report)


def test_the_wrong_launcher_explains_the_hang_that_it_causes(job):
    assert verdicts(diagnose(job, OPEN_MPI, 2, MPICH.build(SOURCE), "worker")) == [("wrong-launcher", [0, 1])]


def test_a_job_of_one_rank_has_the_right_launcher(job):
    assert job.run(*MPICH.command(1, MPICH.build(SOURCE))).status == 0
    assert verdicts(job.report()) == []
