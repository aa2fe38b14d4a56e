"""Which event the report takes for the cause, on logs made for the purpose."""

import pytest
from harness import verdicts
from made_logs import MadeJob, call

pytestmark = pytest.mark.quick


def test_first_fault_on_a_host_is_certain(job):
    made = MadeJob(job, ["a", "a", "a"])
    made.fault(0, 5.2, "SIGABRT")
    made.fault(2, 5.1)
    (finding,) = job.report()["findings"]
    assert (finding["id"], finding["ranks"], finding["confidence"]) == ("fault", [2], "certain")
    assert "Rank 0 failed later" in finding["evidence"][-1]


def test_faults_on_two_hosts_are_ordered_by_mpi_init_and_not_by_wall_clocks(job):
    made = MadeJob(job, ["a", "b"], skew={"a": -3600})
    for rank, at in [(0, 9), (1, 8)]:
        made.log(rank, 1, "mpi_init", size=2)
        made.fault(rank, at)
    (finding,) = job.report()["findings"]
    assert (finding["ranks"], finding["confidence"]) == ([1], "likely")


def test_fault_outranks_the_stall_that_follows_it(job):
    made = MadeJob(job, ["a", "b"], skew={"a": -3600})
    made.fault(1, 5)
    made.stall(0, 65, "r1")
    assert verdicts(job.report()) == [("fault", [1]), ("gpu-wait", [0]), ("stall", [0])]


def test_stall_outranks_the_fault_that_follows_it(job):
    made = MadeJob(job, ["a", "b"], skew={"b": -3600})
    made.stall(0, 65, "r1")
    made.snapshot(1, 66, "r1")
    made.fault(1, 600, "SIGABRT")
    assert verdicts(job.report()) == [("gpu-wait", [0]), ("stall", [0]), ("fault", [1])]


def test_fault_while_the_job_is_being_killed_is_only_a_note(job):
    made = MadeJob(job, ["a", "a"])
    made.log(0, 5, "signal", signal="SIGTERM", round="s")
    made.fault(1, 5.1)
    report = job.report()
    assert report["findings"] == []
    assert "already ending, rank 1 on a got SIGSEGV" in " ".join(report["notes"])


def test_fault_that_the_program_got_over_is_no_finding(job):
    made = MadeJob(job, ["a"])
    made.fault(0, 5, unfinished=True)
    made.log(0, 50, "exit", code=0)
    assert job.report()["findings"] == []


def test_open_stall_comes_before_a_longer_recovered_one_and_gives_the_stacks(job):
    made = MadeJob(job, ["a"])
    made.stall(0, 60, "r1", "cuMemcpy")
    made.recover(0, 500, seconds=500)
    made.stall(0, 600, "r2", "cuModuleLoad")
    report = job.report()
    assert "cuModuleLoad" in report["findings"][0]["summary"] and not report["findings"][0]["recovered"]
    assert "cuMemcpy for 8m20s" in report["findings"][-1]["summary"] and report["findings"][-1]["recovered"]
    assert [group["call"] for group in report["groups"]] == ["cuModuleLoad"]


def test_hosts_that_each_opened_a_round_had_one_stall(job):
    made = MadeJob(job, ["a", "b"], skew={"b": 9000})
    made.stall(0, 60, "r1")
    made.stall(1, 60, "r2")
    made.snapshot(0, 61, "r2", "cuMemFree_v2")
    for rank in (0, 1):
        made.recover(rank, 70)
    assert verdicts(job.report()) == [("stall", [0, 1])]


def test_many_recovered_stalls_are_counted_and_the_longest_shown(job):
    made = MadeJob(job, ["a"])
    for number in range(1, 11):
        made.stall(0, 1000 * number, f"r{number}")
        made.recover(0, 1000 * number + 500, seconds=60 * number)
    report = job.report()
    assert [finding["summary"].split()[-1] for finding in report["findings"]] == ["10m00s", "9m00s", "8m00s"]
    assert "got over 10 stalls" in " ".join(report["notes"])


def test_call_that_returns_because_of_the_abort_has_not_recovered(job):
    made = MadeJob(job, ["a"])
    made.stall(0, 60, "r1")
    made.log(0, 65, "action", action="abort", round="r2")
    made.recover(0, 65.1)
    assert not job.report()["findings"][0]["recovered"]


def test_stall_with_no_snapshot_still_shows_its_call(job):
    made = MadeJob(job, ["a"])
    made.log(0, 60, "stall", tid=100, call="cuModuleLoad", calls=[call("cuModuleLoad")], seconds=60, round="r")
    assert [group["call"] for group in job.report()["groups"]] == ["cuModuleLoad"]


def test_reused_pid_is_another_process(job):
    made = MadeJob(job, ["a"])
    made.log(0, 1, "exit", code=0, calls={"cuInit": [2, 1]})
    made.log(0, 2, "start", size=1)
    made.log(0, 3, "exit", code=3, calls={"cuInit": [5, 0]})
    report = job.report()
    assert report["calls"] == {"cuInit": {"count": 7, "failed": 1}}
    assert "Rank 0 on a exited with status 3." in report["notes"]


def queueing_notes(job, waited, lifetime):
    made = MadeJob(job, ["a", "a"])
    for rank in (0, 1):
        gate = {"taken": 10, "waits": 4, "waited": waited * (rank + 1) / 2, "longest": 0.5}
        made.log(rank, lifetime, "exit", code=0, gates={"register": gate})
    return " ".join(job.report()["notes"])


def test_costly_queueing_brings_advice(job):
    notes = queueing_notes(job, waited=8, lifetime=100)
    assert "8 of 20 turns at the register semaphore had to queue: 12s in all" in notes
    assert "HANGTRAP_SLOTS=2" in notes


def test_queueing_that_is_small_beside_the_run_brings_none(job):
    notes = queueing_notes(job, waited=8, lifetime=3600)
    assert "had to queue" in notes and "HANGTRAP_SLOTS" not in notes


def test_signal_after_a_recovered_stall_shows_both_moments(job):
    made = MadeJob(job, ["a"])
    made.stall(0, 60, "r1", "cuMemcpy")
    made.recover(0, 70)
    made.log(0, 900, "signal", signal="SIGTERM", round="s")
    made.snapshot(0, 900, "s", "cuModuleLoad", reason="signal")
    text = job.hangtrap("report").stdout
    assert "when the signal came\n  cuModuleLoad" in text and "during that stall\n  cuMemcpy" in text


def test_stacks_of_a_ranks_other_processes_are_kept(job):
    made = MadeJob(job, ["a"])
    made.log(0, 1, "start", pid=500, forked=True)
    made.stall(0, 60, "r1", "cuMemcpy")
    made.log(0, 61, "snapshot", pid=500, round="r1", threads=[{"tid": 500, "calls": [call("cuInit")]}])
    assert [group["call"] for group in job.report()["groups"]] == ["cuMemcpy", "cuInit"]
