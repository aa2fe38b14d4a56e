"""Stalls, recoveries, actions and false alarms."""

import os
import resource
import signal
import time

import pytest
from harness import LIBRARY, faketime_library, wait_for
from puppets import QUICK, QUICK_ABORT, as_rank, puppet, state_of


@pytest.fixture
def stalls():
    return puppet("stalls.c")


def time_after(word, process):
    return float(process.stdout.split(word)[1].split()[0])


def test_a_stall_is_reported_within_a_second_of_its_timeout_and_the_job_carries_on(job, stalls):
    process = job.start(stalls, "asleep", timeout="1s", grace="100ms")
    (stall,) = job.wait_for_records("stall")
    job.wait_for_records("snapshot")
    assert (stall["call"], stall["class"]) == ("cuStreamSynchronize", "sync")
    assert stall["mono"] - time_after("entered", process) >= 1
    assert 1 <= stall["seconds"] < 2
    wait_for(lambda: "hangtrap report " in process.stderr, "the command for the report")
    assert f"hangtrap report {next(job.logs.iterdir())}" in process.stderr
    time.sleep(1)
    assert process.status is None
    assert len(job.records("stall")) == 1


def test_each_class_has_its_own_timeout(job, stalls):
    assert job.run(stalls, "asleep", timeout="off", timeout_sync="300ms", action="abort", grace=0).status == 124
    process = job.start(stalls, "asleep", timeout="100ms", timeout_sync="off", action="abort", grace=0)
    time.sleep(1.5)
    assert process.status is None


def test_a_stall_that_ends_within_the_grace_cancels_the_action(job, stalls):
    process = job.start(stalls, "until_go", timeout="300ms", grace="4s", action="abort")
    job.wait_for_records("stall")
    (job.directory / "go").touch()
    job.wait_for_records("recovered")
    time.sleep(4.5)
    (job.directory / "end").touch()
    assert process.wait().status == 0
    assert [finding["recovered"] for finding in job.report()["findings"]] == [True]


def test_abort_ends_every_rank_including_idle_and_stopped_ones(job, stalls):
    idle, stopped = (job.start(stalls, "idle", env=as_rank(rank, 3), **QUICK_ABORT) for rank in (1, 2))
    idle.wait_for_output("watched")
    stopped.wait_for_output("watched")
    os.kill(stopped.pid, signal.SIGSTOP)
    stalled = job.start(stalls, "asleep", env=as_rank(0, 3), **QUICK_ABORT)
    assert [process.wait().status for process in (stalled, idle, stopped)] == [124, 124, -signal.SIGKILL]
    assert {snapshot["rank"] for snapshot in job.records("snapshot")} == {0, 1}
    assert {(n["process"]["rank"], n["process"]["status"]) for n in job.records("neighbour")} == {(2, "stopped")}
    assert sum("has been in" in process.stderr for process in (stalled, idle)) == 1


def test_abort_names_a_rank_in_state_d(job, stalls):
    process = job.run(stalls, "in_kernel", **QUICK_ABORT)
    assert process.status == 124
    assert "stuck in the kernel" in process.stderr
    assert job.records("action")[0]["unkillable"]


def test_core_dumps_core(job, stalls):
    def allow_cores():
        hard = resource.getrlimit(resource.RLIMIT_CORE)[1]
        resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))

    process = job.start(stalls, "asleep", action="core", popen={"preexec_fn": allow_cores}, **QUICK)
    ending = wait_for(lambda: os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT), "the end")
    assert ending.si_status == signal.SIGABRT
    assert ending.si_code == os.CLD_DUMPED or resource.getrlimit(resource.RLIMIT_CORE)[1] == 0
    assert not job.records("fault")


def test_stop_stops_every_rank_once(job, stalls):
    ranks = [job.start(stalls, "idle", env=as_rank(1, 2), action="stop", **QUICK).wait_for_output("watched")]
    ranks.append(job.start(stalls, "until_go", env=as_rank(0, 2), action="stop", **QUICK))
    wait_for(lambda: all(state_of(rank.pid) == "T" for rank in ranks), "both ranks to stop")
    for rank in ranks:
        os.kill(rank.pid, signal.SIGCONT)
    time.sleep(1.5)
    (job.directory / "go").touch()
    (job.directory / "end").touch()
    assert [rank.wait().status for rank in ranks] == [0, 0]


@pytest.mark.parametrize("between", ["rush", "nap", "doze", "yield"])
def test_polling_in_vain_is_a_stall_at_any_rate(job, stalls, between):
    assert job.run(stalls, "polls", between, 30, **QUICK_ABORT | {"timeout": "1s"}).status == 124
    assert job.records("stall")[0]["polling"]


@pytest.mark.parametrize("between", ["work", "work_and_yield"])
def test_polling_now_and_then_while_computing_is_no_stall(job, stalls, between):
    assert job.run(stalls, "polls", between, 2.5, **QUICK_ABORT).status == 0
    assert job.report()["findings"] == []


@pytest.mark.parametrize("main", ["computes", "completes"])
@pytest.mark.parametrize("other", ["progress", "listener"])
def test_an_idle_thread_counts_only_once_its_process_stops_working(job, stalls, other, main):
    process = job.run(stalls, "beside", other, main, **QUICK_ABORT | {"timeout": "1s"})
    assert process.status == 124
    alarms = [stall for stall in job.records("stall") if not stall.get("listener")]
    assert alarms[0]["mono"] > time_after("worked", process)


def test_time_spent_suspended_does_not_count(job, stalls):
    process = job.start(stalls, "until_go", timeout="2s", action="abort", grace=0).wait_for_output("entered")
    job.wait_for_records("start")
    os.kill(process.pid, signal.SIGSTOP)
    time.sleep(3)
    os.kill(process.pid, signal.SIGCONT)
    time.sleep(0.3)
    (job.directory / "go").touch()
    (job.directory / "end").touch()
    assert process.wait().status == 0
    assert not job.records("stall")


def test_a_stall_is_still_caught_after_a_suspension(job, stalls):
    process = job.start(stalls, "asleep", timeout="3s", action="abort", grace=0)
    job.wait_for_records("start")
    os.kill(process.pid, signal.SIGSTOP)
    time.sleep(4)
    resumed = time.monotonic()
    os.kill(process.pid, signal.SIGCONT)
    assert process.wait().status == 124
    assert job.records("stall")[0]["mono"] > resumed


def test_a_stepped_wall_clock_neither_raises_nor_hides_an_alarm(job, stalls):
    offset = job.directory / "offset"
    offset.write_text("+0")
    environment = {"LD_PRELOAD": f"{LIBRARY} {faketime_library()}", "FAKETIME_TIMESTAMP_FILE": offset}
    environment |= {"FAKETIME_NO_CACHE": 1, "FAKETIME_DONT_FAKE_MONOTONIC": 1}
    process = job.start(stalls, "asleep", env=environment, timeout="2s")
    (start,) = job.wait_for_records("start")
    for step in ("+2h", "-2h"):
        offset.with_suffix(".new").write_text(step)
        offset.with_suffix(".new").rename(offset)
        time.sleep(0.4)
    (stall,) = job.wait_for_records("stall")
    assert stall["t"] < start["t"] - 7000
    assert stall["mono"] - time_after("entered", process) >= 2


@pytest.mark.parametrize("afterwards", ["sleeps", "computes"])
@pytest.mark.parametrize("call", ["poll", "wait"])
def test_leaving_a_call_by_longjmp_leaves_no_false_stall_and_hides_no_real_one(job, stalls, call, afterwards):
    process = job.run(stalls, "jumps_out", call, afterwards, **QUICK_ABORT)
    (stall,) = job.records("stall")
    assert stall["mono"] > time_after("survived", process)
    assert [call["name"] for call in stall["calls"]] == ["cuStreamSynchronize"]


def test_a_cancelled_thread_leaves_no_stall(job, stalls):
    assert job.run(stalls, "cancels", **QUICK_ABORT | {"timeout": "1s"}).status == 0
    assert not job.records("stall")


def test_stalling_again_and_again_is_rationed(job, stalls):
    assert job.run(stalls, "again_and_again", timeout="40ms").status == 0
    assert 0 < len(job.records("stall")) <= 20


def test_a_healthy_log_does_not_grow(job, stalls):
    job.start(stalls, "idle", heartbeat="50ms").wait_for_output("watched")
    time.sleep(1)
    (events,) = job.logs.glob("*/*.jsonl")
    size, state = events.stat().st_size, events.with_suffix(".state").read_text()
    time.sleep(1)
    assert events.with_suffix(".state").read_text() != state
    assert events.stat().st_size == size


def write_hook(job, body):
    hook = job.directory / "a hook; $x"
    hook.write_text(f"#!/bin/sh\n{body}\n")
    hook.chmod(0o755)
    return hook


def test_on_stall_runs_once_for_the_node_without_the_shim_or_the_job_noticing(job, stalls):
    hook = write_hook(job, "env >>details")
    ranks = [job.start(stalls, "waits_for_children", env=as_rank(r, 2), on_stall=hook, timeout="2s") for r in (0, 1)]
    job.wait_for_records("stall", 2)
    details = job.directory / "details"
    wait_for(lambda: details.exists() and details.read_text(), "the hook")
    time.sleep(0.5)
    (job.directory / "go").touch()
    assert [rank.wait().stdout for rank in ranks] == ["wait 1\n"] * 2
    assert details.read_text().count("HANGTRAP_STALL_CALL=cuStreamSynchronize\n") == 1
    assert f"HANGTRAP_STALL_DIR={next(job.logs.iterdir())}\n" in details.read_text()
    assert "LD_PRELOAD" not in details.read_text()


def test_on_stall_is_killed_at_its_limit_even_after_an_abort(job, stalls):
    hook = write_hook(job, "echo $$ >pid; exec sleep 60")
    assert job.run(stalls, "asleep", on_stall=hook, **QUICK_ABORT).status == 124
    pid = wait_for(lambda: (job.directory / "pid").read_text().strip(), "the hook")

    def is_gone():
        try:
            return state_of(pid) == "Z"
        except OSError:
            return True

    assert not is_gone()
    wait_for(is_gone, "the hook to be killed")


def test_a_missing_on_stall_program_is_reported(job, stalls):
    process = job.start(stalls, "asleep", on_stall="/no/such/hook", **QUICK)
    wait_for(lambda: "/no/such/hook failed: ENOENT" in process.stderr, "the warning")


def test_polls_that_follow_a_longjmp_out_of_one_are_no_stall(job, stalls):
    assert job.run(stalls, "polls_on_after_a_jump", **QUICK_ABORT).status == 0
    assert not job.records("stall")
