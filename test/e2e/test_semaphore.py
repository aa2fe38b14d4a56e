"""The node-local semaphore, each test on a node of its own."""

import json
import math
import os
import signal
import time

import pytest
from harness import LIBRARY, build_library, wait_for
from puppets import QUICK_ABORT, Island, as_rank, puppet
from why_support import report_words

PATIENT = {"timeout": "off", "lock_wait": "1h"}  # a lost turn then hangs the test


@pytest.fixture
def node(job):
    return Island(job)


@pytest.fixture
def turns():
    return puppet("turns.c")


def most_at_once(process):
    assert process.status == 0 and "failed" not in process.stdout
    return int(process.stdout.split("most ")[1].split()[0])


def test_it_admits_as_many_as_it_has_slots_and_leaves_nothing_behind(node, turns):
    crowd = (turns, "crowd", 10, 20000, "quiet")
    assert most_at_once(node.run(*crowd, shim=False)) > 3
    assert most_at_once(node.run(*crowd, serialize="none")) > 3
    assert most_at_once(node.run(*crowd, slots=3)) == 3
    assert most_at_once(node.run(*crowd)) == 1
    assert node.leftovers() == []


def test_a_tight_loop_of_turns_starves_nobody(job, node, turns):
    """Each waits for the seven others; one that could push in would take all of its 40 turns in a row."""
    process = node.run(turns, "crowd", 40, 2000, "quiet")
    assert most_at_once(process) == 1
    assert min(end["gates"]["register"]["waits"] for end in job.records("exit")) > 10


def test_many_turns_are_all_taken_alone(node, turns):
    process = node.run(turns, "crowd", 4500, 0, "quiet", limit=180)
    assert most_at_once(process) == 1 and "turns 36000" in process.stdout


def test_two_jobs_of_one_user_share_it_and_a_killed_holder_frees_it(job, node, turns):
    holder = node.start(turns, "holds", job="one").wait_for_output("holding")
    waiter = node.start(turns, "passes", job="other")
    job.wait_for_records("start", 2)
    time.sleep(0.5)
    assert waiter.stdout == ""
    os.kill(holder.pid, signal.SIGKILL)
    assert waiter.wait().stdout == "inside\n"
    assert not job.records("overdue")
    assert job.records("exit")[0]["gates"]["register"]["waited"] >= 0.4


def test_a_stuck_holder_is_named_and_left_behind_and_the_rest_still_take_turns(job, node, turns):
    holder = node.start(turns, "holds", env=as_rank(3, 4)).wait_for_output("holding")
    assert node.run(turns, "passes", env=as_rank(0, 4), lock_wait="300ms").stdout == "inside\n"
    (overdue,) = job.records("overdue")
    assert (overdue["holder_pid"], overdue["holder_rank"], overdue["holder_program"]) == (holder.pid, 3, "turns")

    later = node.start(turns, "crowd", 30, 5000, "quiet", **PATIENT).wait_for_output("started")
    time.sleep(0.3)
    (job.directory / "release").touch()
    assert most_at_once(later.wait()) == 1


def test_a_holder_in_another_pid_namespace_is_waited_for_and_not_taken_for_a_namesake(job, node, turns):
    contained = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", "sh", "-c")
    node.start(*contained, f"{turns} holds; :", job="one").wait_for_output("holding")
    assert node.run(*contained, f"{turns} passes; :", job="other", lock_wait="300ms").stdout == "inside\n"
    (overdue,) = job.records("overdue")
    assert "holder_pid" not in overdue
    assert "behind a process of another container" in report_words(job)


def test_a_holder_is_in_the_log_before_anyone_overlaps_with_it(job, node, turns):
    holder = node.start(turns, "holds").wait_for_output("holding")
    slow = {"LD_PRELOAD": f"{LIBRARY}:{build_library('slow_log.c', 'libslow.so')}"}
    assert node.run(turns, "dies_inside", env=slow, lock_wait="1s").status == -signal.SIGKILL
    assert [overdue["holder_pid"] for overdue in job.records("overdue")] == [holder.pid]


def test_a_long_queue_that_moves_is_neither_overdue_nor_a_stall(job, node, turns):
    process = node.run(turns, "crowd", 2, 200000, "quiet", **QUICK_ABORT | {"timeout": "1.2s"})
    assert most_at_once(process) == 1
    assert max(end["gates"]["register"]["longest"] for end in job.records("exit")) > 1.2
    assert not job.records("stall") and not job.records("overdue")
    assert job.report()["queues"]["register"]["waited"] > 1.2
    assert "HANGTRAP_SLOTS" in job.hangtrap("report").stdout


@pytest.mark.parametrize("how", ["cancel", "longjmp"])
def test_a_thread_that_leaves_without_returning_gives_its_turn_back(job, node, turns, how):
    node.start(turns, "abandons", how).wait_for_output("left")
    assert node.run(turns, "passes", limit=20, **PATIENT).stdout == "inside\n"


def test_it_is_made_again_when_removed_in_mid_job(job, node, turns):
    process = node.start(turns, "crowd", -1, 5000, "quiet")
    ((_, first, _),) = wait_for(node.semaphores, "the set")
    node.run("ipcrm", "-s", first, shim=False)
    wait_for(node.semaphores, "a new set")
    (job.directory / "end").touch()
    assert most_at_once(process.wait()) <= 2  # only the holder at that moment can be joined
    assert process.stderr == "" and node.leftovers() == []


def test_threads_that_wait_through_its_removals_still_take_turns_with_a_newcomer(job, node):
    one_core = ("taskset", "-c", min(os.sched_getaffinity(0)))  # so that a woken thread runs before its waker
    process = node.start(*one_core, puppet("turns_upset.c"), "threads_then_newcomer")
    for _ in range(6):
        ((_, found, _),) = wait_for(node.semaphores, "a set")
        node.run("ipcrm", "-s", found, shim=False)
    wait_for(node.semaphores, "a set")
    (job.directory / "go").touch()
    assert process.wait().stdout == "overlaps 0\n"


def test_signals_do_not_keep_a_waiter_at_the_back_of_the_queue(node):
    """Without that, it would never reach the front."""
    *waits, overlaps = node.run(puppet("turns_upset.c"), "interrupted", lock_wait="1s").stdout.splitlines()
    assert max(int(line.split()[-1]) for line in waits) < 45 and overlaps == "overlaps 0"


def test_a_child_forked_in_the_queue_goes_on_and_takes_no_turn_of_its_parent(job, node, turns):
    node.start(turns, "holds").wait_for_output("holding")
    process = node.start(puppet("turns_upset.c"), "forks_while_waiting", **PATIENT).wait_for_output("forked")
    (job.directory / "release").touch()
    assert process.wait(20).stdout == "forked\nchild 0\n"


def test_a_storm_of_kills_and_stops_leaves_no_unlogged_overlap_and_no_debris(job, node, turns):
    settings = {"job": "storm", "lock_wait": "100ms"}
    assert "overlap" in node.run(turns, "storm", 1, 20, shim=False).stdout
    process = node.run(turns, "storm", 1, 1000, limit=300, **settings)
    assert process.status == 0

    def said(word):
        return [list(map(float, line.split()[1:])) for line in process.stdout.splitlines() if line.startswith(word)]

    overdue, killed_at = job.records("overdue"), {pid: time for time, pid in said("killed")}

    def was_logged(time, *turns_and_starts):
        began = dict(zip(turns_and_starts[::2], turns_and_starts[1::2]))
        return any(began.get(record["holder_pid"], math.inf) <= record["mono"] <= time for record in overdue)

    assert said("overlap") and [overlap for overlap in said("overlap") if not was_logged(*overlap)] == []
    # A lost turn would heal like any other, but only after a wait that began when its holder was dead.
    lost = [each for each in overdue if each["mono"] - each["seconds"] > killed_at.get(each["holder_pid"], math.inf)]
    assert killed_at and lost == []
    for state in job.logs.glob("*/*.state"):
        assert [json.loads(line) for line in state.read_text().splitlines()]
    job.report()

    assert len(node.semaphores()) == 1
    assert most_at_once(node.run(turns, "crowd", 5, 1000, "quiet", **PATIENT)) == 1
    assert node.leftovers() == []


def test_waiting_for_a_rank_that_queues_is_reported_but_never_aborted(job, node, turns):
    node.start(turns, "crowd", 3, 400000, "quiet", job="other").wait_for_output("started")
    options = QUICK_ABORT | {"timeout": "1.5s", "grace": 0}
    assert node.run(turns, "waits_for_a_queuer", job="ours", **options).status == 0
    assert [stall["class"] for stall in job.records("stall")] == ["progress"]
