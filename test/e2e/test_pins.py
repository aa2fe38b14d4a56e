"""Which registrations wait for which: only those that can race."""

import os
import signal

import cuda_support as cuda
import pytest
from puppets import Island, puppet
from rdma import sharing_program, verbs_program
from why_support import first_finding

PIN = "cuMemHostRegister_v2"
HANG = {"FAKE_CUDA_HANG": f"{PIN}:sleep"}


@pytest.fixture
def node(job):
    return Island(job)


def stuck_in_a_registration(node, *steps, **settings):
    return node.start(cuda.steps(), *steps, "register", env=HANG, **settings).wait_for_output("hanging")


def holders_passed(job):
    return [overdue["holder_pid"] for overdue in job.records("overdue")]


@pytest.mark.parametrize("where", ["job", "vm"], ids=["this kernel", "before PROCMAP_QUERY"])
def test_only_ranges_that_no_other_process_maps_are_private(request, where):
    lines = request.getfixturevalue(where).run(sharing_program(), shim=False).stdout.splitlines()
    private = {line.split()[0] for line in lines if line.endswith(" 1")}
    assert len(lines) == 13 and private == {"untouched", "touched", "in_three_mappings", "file_to_copy", "huge"}


@pytest.mark.parametrize(
    ("first", "second", "serialize", "waits"),
    [
        ([], [], "cuda", False),
        (["share"], [], "cuda", False),
        ([], ["share"], "cuda", False),
        (["share"], ["share"], "cuda", True),
        ([], [], "all", True),
    ],
)
def test_processes_wait_for_each_other_only_over_shared_memory(job, node, first, second, serialize, waits):
    holder = stuck_in_a_registration(node, *first, serialize=serialize)
    process = node.run(cuda.steps(), *second, "register", serialize=serialize, lock_wait="200ms")
    assert cuda.results(process, "register") == [0]
    assert holders_passed(job) == [holder.pid] * waits


@pytest.mark.parametrize("slots", [1, 3])
def test_threads_of_one_process_take_turns(node, slots):
    assert node.run(puppet("turns.c"), "threads", slots=slots).stdout == f"most {slots}\n"


def test_a_stuck_thread_is_passed_once_and_its_late_release_does_nothing(job, node):
    process = node.run(puppet("turns.c"), "threads", "behind a stuck one", lock_wait="1s")
    assert process.stdout == "holding\nmost 1\n"
    assert holders_passed(job) == [job.records("start")[0]["pid"]]


def test_after_a_retry_succeeds_the_whole_node_queues_private_memory_too(job, node):
    flaky = {"FAKE_CUDA_FAIL": f"{PIN}:1:1"}
    retried = node.start(cuda.steps(), "register", "sleep:600", env=flaky, job="one")
    assert job.wait_for_records("failure")[0]["recovered"]
    assert "HANGTRAP_SERIALIZE=all" in first_finding(job, "registration-race", [0])["text"]
    holder = stuck_in_a_registration(node, job="two")
    os.kill(retried.pid, signal.SIGKILL)
    node.run(cuda.steps(), "register", lock_wait="200ms", job="three")
    assert holders_passed(job) == [holder.pid]


def test_threads_race_over_private_pages_unless_they_take_turns(vm):
    program = verbs_program("verbs_race_threads.c")
    assert any(int(vm.run(program, 3, shim=False).stdout) for _ in range(5))
    assert vm.run(program, 6, retries=0, lock_wait="2m", timeout="5m").stdout == "0\n"
