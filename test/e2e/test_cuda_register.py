"""Registrations against the test driver: the semaphore, retries, the ledger and failure records."""

import os
import signal

import cuda_support as cuda
import pytest
from harness import verdicts, wait_for

PIN = "cuMemHostRegister_v2"
ROUTES = {"driver": "register", "runtime": "runtime_register"}


def race(job, step="register", one_job=True, **options):
    """Has eight processes register at once, three times. Returns how many registrations failed."""
    environment = {"FAKE_CUDA_RACE": job.directory / "pages"} | ({"HANGTRAP_JOB": "race"} if one_job else {})
    process = job.run(
        cuda.steps(), "share", "fork:8", "init", *["meet", step, "unregister", "meet"] * 3, env=environment, **options
    )
    assert process.status == 0 and len(cuda.results(process, step)) == 24
    return sum(map(bool, cuda.results(process, step)))


@pytest.mark.parametrize("route", ROUTES)
def test_the_semaphore_alone_cures_the_race(job, route):
    assert race(job, ROUTES[route], shim=False) > 0
    assert race(job, ROUTES[route], retries=0) == 0
    assert cuda.counts(job)[PIN] == [24, 0]
    assert job.records("failure") + job.records("overdue") == []


@pytest.mark.quick
def test_retries_alone_cure_the_race(job):
    assert race(job, serialize="none") == 0
    failures = job.records("failure")
    assert failures and all(failure["recovered"] and not failure["serialized"] for failure in failures)
    assert cuda.counts(job)[PIN] == [24, 0]


def test_the_semaphore_reaches_across_jobs(job):
    assert race(job, one_job=False, retries=0) == 0


def test_a_lost_race_is_logged_with_its_rivals(job):
    failed = race(job, serialize="none", retries=0)
    assert failed > 0 and cuda.counts(job)[PIN] == [24, failed]
    pids = {record["pid"] for record in job.records("start")}
    for failure in (record for record in job.records("failure") if record["call"]["name"] == PIN):
        rivals = {rival["pid"] for rival in failure["rivals"]}
        assert rivals and rivals <= pids - {failure["pid"]} and failure["in_flight"] == len(rivals)
        assert (failure["attempts"], failure["recovered"]) == (1, False)


def test_the_race_stays_cured_after_a_holder_is_killed(job):
    patient = {"retries": 0, "lock_wait": "5m", "timeout": "off"}
    holder = job.start(cuda.steps(), "share", "register", env={"FAKE_CUDA_HANG": f"{PIN}:sleep"}, **patient)
    holder.wait_for_output("hanging")
    environment = {"FAKE_CUDA_RACE": job.directory / "pages"}
    waiters = job.start(cuda.steps(), "share", "fork:8", "init", "meet", "register", env=environment, **patient)
    wait_for(lambda: len(cuda.results(waiters, "meet")) == 8, "the waiters")
    assert cuda.results(waiters, "register") == []
    os.kill(holder.pid, signal.SIGKILL)
    assert cuda.results(waiters.wait(), "register") == [0] * 8
    assert race(job, **patient) == 0
    assert not job.records("overdue")


def test_nested_wrappers_take_the_semaphore_once(job):
    job.run(cuda.steps(), "runtime_register", "unregister", "runtime_register", "unregister", "runtime_register")
    (end,) = job.records("exit")
    # The first call gives its turn back while the runtime starts up, and takes another.
    assert end["gates"]["register"]["taken"] == 4
    assert end["calls"]["cudaHostRegister"] == end["calls"][PIN] == [3, 0]


def test_a_runtime_that_hangs_starting_up_holds_no_semaphore(job):
    patient = {"lock_wait": "5m", "timeout": "off"}
    hang = {"FAKE_CUDA_HANG": "cuDevicePrimaryCtxRetain:sleep"}
    job.start(cuda.steps(), "share", "runtime_register", env=hang, **patient).wait_for_output("hanging")
    assert cuda.results(job.run(cuda.steps(), "share", "register", limit=45, **patient), "register") == [0]


@pytest.mark.parametrize(
    ("serialize", "taken"),
    [("cuda,verbs", {"register": 1}), ("context", {"context": 3}), ("verbs", {}), ("none", {})],
)
def test_only_the_chosen_calls_take_a_semaphore(job, serialize, taken):
    steps = ("init", "retain", "create", "load", "register", "alloc", "copy", "sync", "free", "unregister")
    job.run(cuda.steps(), *steps, serialize=serialize)
    gates = job.records("exit")[0].get("gates", {})
    assert {name: gate["taken"] for name, gate in gates.items() if gate["taken"]} == taken


@pytest.mark.parametrize("unseen", [{}, {"FAKE_CUDART_UNSEEN": 1}], ids=["below-runtime", "above-runtime"])
def test_a_retry_that_succeeds_leaves_no_last_error(job, unseen):
    steps = (cuda.steps(), "runtime_register", "last_error")
    environment = {"FAKE_CUDA_FAIL": f"{PIN}:1:2", **unseen}
    assert job.run(*steps, env=environment, shim=False).stdout == "runtime_register 1\nlast_error 1\n"
    assert job.run(*steps, env=environment).stdout == "runtime_register 0\nlast_error 0\n"
    (failure,) = job.records("failure")
    assert (failure["attempts"], failure["recovered"], failure["in_flight"]) == (3, True, 0)
    assert failure["call"]["name"] == ("cudaHostRegister" if unseen else PIN)


def test_a_retry_that_succeeds_leaves_no_errno(job):
    for times, errno in ((0, 1234), (1, 1234), (9, 12)):
        process = job.run(cuda.steps(), "register_errno", env={"FAKE_CUDA_FAIL": f"{PIN}:2:{times}"})
        assert cuda.results(process, "register_errno") == [errno]


def test_nested_wrappers_do_not_multiply_the_retries(job):
    process = job.run(cuda.steps(), "runtime_register", "last_error", env={"FAKE_CUDA_FAIL": f"{PIN}:1:4"})
    assert process.stdout == "runtime_register 1\nlast_error 1\n"
    (failure,) = job.records("failure")
    assert (failure["attempts"], failure["recovered"], failure["within"]) == (3, False, "cudaHostRegister")
    assert cuda.counts(job)["cudaHostRegister"] == cuda.counts(job)[PIN] == [1, 1]


@pytest.mark.parametrize(("flaw", "permissions"), [("read_only", "r--p"), ("unmap_half", "rw-p")])
def test_a_bad_range_fails_at_once_and_is_logged_with_its_mappings(job, flaw, permissions):
    assert cuda.results(job.run(cuda.steps(), "retain:1", flaw, "register"), "register") == [1]
    (failure,) = job.records("failure")
    assert (failure["error"], failure["attempts"]) == ("CUDA_ERROR_INVALID_VALUE", 1)
    assert failure["call"]["args"] | {"address": 0} == {
        "address": 0,
        "length": 65536,
        "flags": 2,
        "gpu": 1,
        "bus": "0000:18:00.0",
    }
    assert failure["mappings"][0]["permissions"] == permissions
    assert failure["unmapped"] == (flaw == "unmap_half")
    assert failure["stack"] in [stack["id"] for stack in job.records("stack")]
    assert failure["library"] == str(cuda.driver())


@pytest.mark.quick
def test_an_overlap_names_the_earlier_registration_while_it_lives(job):
    steps = ("register:4096", "register", "unregister:4096", "read_only", "register")
    assert cuda.results(job.run(cuda.steps(), *steps), "register") == [0, 712, 1]
    overlap, later = job.records("failure")
    (entry,) = overlap["ledger"]
    assert int(entry["address"], 16) == int(overlap["call"]["args"]["address"], 16) + 4096
    assert (entry["kind"], entry["length"], entry["flags"], entry["call"]) == ("registered", 61440, 2, PIN)
    assert entry["at"] == overlap["call"]["at"] and overlap["attempts"] == 1
    assert later["ledger"] == []


def test_a_full_ledger_says_so_and_fails_nothing(job):
    process = job.run(cuda.steps(), "register_many:6000", "register")
    assert process.stdout == "register_many 0\nregister 712\n"
    (failure,) = job.records("failure")
    assert 6000 - 4096 <= failure["ledger_lost"] < 2200 and len(failure["ledger"]) == 8


def test_many_failures_are_all_counted_but_few_are_logged(job):
    process = job.run(cuda.steps(), "register_many:5000", env={"FAKE_CUDA_FAIL": f"{PIN}:1"})
    assert cuda.results(process, "register_many") == [5000]
    assert [failure["count"] for failure in job.records("failure")] == [1, 2, 3, 4, 16, 256, 4096]
    assert [failure["attempts"] for failure in job.records("failure")[:5]] == [3, 3, 3, 3, 1]
    assert cuda.counts(job)[PIN] == [5000, 5000]
    assert verdicts(job.report()) == []


@pytest.mark.parametrize(("after", "kinds"), [("sync", ["device"]), ("free", []), ("reset:1", [])])
def test_a_fault_shows_the_live_gpu_allocation_at_its_address(job, after, kinds):
    assert job.run(cuda.steps(), "retain:1", "alloc", after, "touch_gpu:100").status == -signal.SIGSEGV
    (fault,) = job.records("fault")
    assert [entry["kind"] for entry in fault["ledger"]] == kinds
    assert all(
        entry["gpu"] == 1 and int(entry["address"], 16) + 100 == int(fault["address"], 16) for entry in fault["ledger"]
    )


@pytest.mark.parametrize(
    ("steps", "kinds"), [("map:1", ["device"]), ("map:2", ["pinned"]), ("map:3", ["pinned"]), ("map:3 unmap", [])]
)
def test_mapped_memory_is_recorded_as_the_gpus_only_if_it_lies_there(job, steps, kinds):
    assert job.run(cuda.steps(), "retain", *steps.split(), "touch_gpu").status == -signal.SIGSEGV
    assert [entry["kind"] for entry in job.records("fault")[0]["ledger"]] == kinds
