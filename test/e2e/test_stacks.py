"""Stacks of threads that run, sleep or are stuck, with libunwind and without."""

import subprocess
import time

import pytest
from harness import build_library, frames_of, line_of
from puppets import QUICK, QUICK_ABORT, Island, as_rank, puppet


def place(function, marker):
    return (function, line_of("stalls.c", marker))


def functions_of(report, rank=0):
    return [function for function, _ in frames_of(report, rank)]


@pytest.fixture(params=["libunwind", "glibc"])
def node(request, job):
    """Runs commands where that is the unwinder."""
    if request.param == "libunwind":
        yield job
    else:
        listing = subprocess.run(["/sbin/ldconfig", "-p"], capture_output=True, text=True, check=True).stdout
        paths = [line.split()[-1] for line in listing.splitlines() if "libunwind-" in line and ".so.8 " in line]
        yield Island(job, " && ".join(f"mount --bind /dev/null {path}" for path in paths))
        assert any(note["topic"] == "unwinder" for note in job.records("note"))
    assert {start["unwinder"] for start in job.records("start")} == {request.param}


@pytest.mark.parametrize("optimization", ["-O0", "-O1"])
@pytest.mark.parametrize(
    ("scenario", "marker", "state", "how"),
    [("asleep", "asleep here", "S", "proc"), ("spinning", "spinning here", "R", "signal")]
    + [("in_kernel", "in the kernel here", "D", "proc")],
)
def test_a_stalled_thread_has_its_callers_stack(job, node, scenario, marker, state, how, optimization):
    node.start(puppet("stalls.c", optimization), scenario, **QUICK)
    (thread,) = job.wait_for_records("snapshot")[0]["threads"]
    assert (thread["states"], thread["how"]) == (state * 3, how)
    report = job.report()
    assert place(scenario, marker) in frames_of(report, 0)
    assert "main" in functions_of(report)


def test_every_thread_has_a_stack_and_no_sleeper_is_woken(job, node):
    process = node.start(puppet("stalls.c"), "with_threads", **QUICK)
    (snapshot,) = job.wait_for_records("snapshot")
    time.sleep(0.3)
    assert "woken" not in process.stdout
    report = job.report()
    assert {place("sleeper", "sleeper here"), place("worker", "worker here")} <= set(frames_of(report, 0))
    assert len(snapshot["threads"]) == 5
    (reader,) = [thread for thread in snapshot["threads"] if thread.get("syscall") == "read"]
    assert reader["file"].startswith("pipe:")


@pytest.mark.parametrize("optimization", ["-O0", "-O1"])
def test_a_rank_outside_any_call_has_a_stack(job, optimization):
    program = puppet("stalls.c", optimization)
    job.start(program, "idle", env=as_rank(1, 2), **QUICK).wait_for_output("watched")
    job.start(program, "asleep", env=as_rank(0, 2), **QUICK)
    job.wait_for_records("snapshot", 2)
    report = job.report()
    assert place("idle", "idle here") in frames_of(report, 1)
    assert "main" in functions_of(report, 1)


def test_frames_found_by_scanning_are_marked_until_the_job_is_bound_to_end(job):
    program = puppet("stalls.c", "-O0")
    job.start(program, "idle", env=as_rank(1, 2), **QUICK_ABORT).wait_for_output("watched")
    job.run(program, "asleep", env=as_rank(0, 2), **QUICK_ABORT)
    stacks = {stack["id"]: stack["frames"] for stack in job.records("stack")}
    inferred = {s["reason"]: "~" in stacks[s["threads"][0]["stack"]] for s in job.records("snapshot") if s["rank"] == 1}
    assert inferred == {"stall": True, "action": False}


def test_a_thread_that_blocks_signals_has_the_stack_of_its_call(job):
    job.start(puppet("stalls.c"), "blocks_signals", **QUICK)
    assert job.wait_for_records("snapshot")[0]["threads"][0]["how"] == "frame"
    assert place("spinning", "spinning here") in frames_of(job.report(), 0)


def test_hundreds_of_threads_are_all_logged(job):
    assert job.run(puppet("stalls.c"), "with_a_crowd", **QUICK_ABORT).status == 124
    snapshots = [snapshot for snapshot in job.records("snapshot") if snapshot["reason"] == "stall"]
    assert sum("stack" in thread for snapshot in snapshots for thread in snapshot["threads"]) == 601


@pytest.mark.parametrize(("lock", "holder"), [("list", "hold_list"), ("constructor", "never_return")])
def test_a_stall_is_caught_when_the_loader_was_stuck_before_the_first_watched_call(job, lock, holder):
    word = build_library("stuck_constructor.c", "libstuck.so") if lock == "constructor" else lock
    assert job.run(puppet("stalls.c"), "behind_a_lock", word, "from the start", **QUICK_ABORT).status == 124
    assert {"asleep", holder} <= set(functions_of(job.report()))


@pytest.mark.parametrize("lock", ["list", "constructor", "malloc"])
def test_a_thread_stuck_holding_a_lock_of_libc_stops_nothing(job, node, lock):
    word = build_library("stuck_constructor.c", "libstuck.so") if lock == "constructor" else lock
    environment = {"MALLOC_ARENA_MAX": 1}
    assert node.run(puppet("stalls.c"), "behind_a_lock", word, env=environment, **QUICK_ABORT).status == 124
    assert {"asleep", "lock_holder"} <= set(functions_of(job.report()))


def test_taking_the_stack_of_a_thread_that_is_throwing_does_not_deadlock_it(job, node):
    assert node.run(puppet("throws.cpp", compiler="g++"), timeout="100ms").status == 0
    assert job.records("snapshot")


@pytest.mark.parametrize("scenario", ["spins", "sleeps"])
@pytest.mark.parametrize(("depth", "cut"), [(200, False), (300, True)])
def test_a_deep_stack_is_whole_or_marked_as_cut(job, node, scenario, depth, cut):
    node.start(puppet("deep.c"), scenario, depth, **QUICK)
    (thread,) = job.wait_for_records("snapshot")[0]["threads"]
    (stack,) = [stack for stack in job.records("stack") if stack["id"] == thread["stack"]]
    assert stack.get("cut", False) == cut and len(stack["frames"].split()) > 200
    assert ("main" in functions_of(job.report())) != cut
