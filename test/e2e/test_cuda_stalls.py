"""CUDA calls that do not return, or fail, against the test driver."""

import signal

import cuda_support as cuda
import pytest
from harness import ABORT_SOON, frames_of, line_of
from machines import MACHINES

QUICK = ABORT_SOON | {"timeout": "1s"}
SYNC, RETAIN = "cuCtxSynchronize", "cuDevicePrimaryCtxRetain"


def stall(job, call, how, *steps, machine=MACHINES[0]):
    """Runs steps until one hangs and the job is aborted. Returns the stall's record."""
    program = cuda.steps(**machine.options)
    assert machine.run(job, program, *steps, env={"FAKE_CUDA_HANG": f"{call}:{how}"}, **QUICK).status == 124
    return job.records("stall")[0]


def assert_reported_at(job, step, marker):
    frames = frames_of(job.report(), 0)
    assert (f"step_{step}", line_of("cuda_steps.c", f"/* {marker} */")) in frames
    assert "main" in [function for function, _ in frames]


@pytest.mark.parametrize("machine", MACHINES, ids=lambda machine: machine.name)
@pytest.mark.parametrize(("how", "state"), [("spin", "R"), ("sleep", "S"), ("disk", "D")])
@pytest.mark.parametrize(("call", "step"), [(SYNC, "sync"), (RETAIN, "retain")])
def test_a_stall_is_reported_with_the_callers_stack(job, machine, how, state, call, step):
    assert stall(job, call, how, step, machine=machine)["call"] == call
    assert_reported_at(job, step, step.upper())
    if machine.name == "native":  # QEMU makes a fork of a vfork, whose parent then just sleeps
        assert state in job.records("snapshot")[0]["threads"][0]["states"]


@pytest.mark.parametrize(
    ("call", "kind", "step", "marker"),
    [
        ("cuStreamSynchronize", "sync", "stream", "STREAM_WAIT"),
        ("cuEventSynchronize", "sync", "event", "EVENT_WAIT"),
        ("cuMemcpyDtoH_v2", "sync", "copy", "COPY"),
        ("cuMemFree_v2", "sync", "free", "FREE"),
        ("cuMemHostUnregister", "register", "unregister", "UNPIN"),
        ("cuModuleLoadData", "context", "load", "LOAD"),
    ],
)
def test_other_blocking_calls_are_caught(job, call, kind, step, marker):
    record = stall(job, call, "sleep", "retain", "alloc", "register", step)
    assert (record["call"], record["class"], record["calls"][0]["args"]["gpu"]) == (call, kind, 0)
    if step in ("copy", "free", "unregister"):
        assert record["calls"][0]["args"]["length"] == 65536
    assert_reported_at(job, step, marker)


@pytest.mark.parametrize(
    ("call", "step", "marker"),
    [("cuStreamQuery", "query_stream", "STREAM_QUERY"), ("cuEventQuery", "query_event", "EVENT_QUERY")],
)
@pytest.mark.quick
def test_a_busy_query_loop_is_a_stall(job, call, step, marker):
    record = stall(job, call, "busy", "retain", step)
    assert (record["call"], record["polling"]) == (call, True)
    assert job.records("failure") == []
    assert_reported_at(job, step, marker)


@pytest.mark.parametrize(("call", "streams"), [("cuEventQuery", 0), ("cuStreamQuery", 1)])
def test_queries_of_what_is_complete_do_not_hide_a_stuck_one(job, call, streams):
    environment = {"FAKE_CUDA_HANG": f"{call}:busy", "FAKE_CUDA_SECONDS": 15}
    assert job.run(cuda.steps(), "retain", f"query_among_complete:{streams}", env=environment, **QUICK).status == 124
    assert (job.records("stall")[0]["call"], job.records("stall")[0]["polling"]) == (call, True)


@pytest.mark.parametrize("event", ["0xc000", "0x1000"], ids=["always complete", "completing again and again"])
def test_a_loop_of_queries_that_succeed_is_no_stall(job, event):
    environment = {"FAKE_CUDA_HANG": "cuEventQuery:slow"}
    process = job.run(cuda.steps(), f"keep_querying:{event}", env=environment, **QUICK | {"timeout": "500ms"})
    assert process.status == 0 and job.records("start") and not job.records("stall")


def test_a_stall_inside_the_runtimes_start_up_shows_both_calls(job):
    record = stall(job, RETAIN, "sleep", "runtime_register")
    assert [call["name"] for call in record["calls"]] == ["cudaHostRegister", RETAIN]
    assert_reported_at(job, "runtime_register", "RUNTIME_PIN")


@pytest.mark.parametrize(
    ("call", "step", "named"),
    [
        (SYNC, "sync", {"gpu": 1, "bus": "0000:18:00.0"}),
        (SYNC, "sync_of:0", {"gpu": 0, "bus": "0000:17:00.0"}),
        ("cuStreamSynchronize", "stream:0", {"gpu": 1, "bus": "0000:18:00.0"}),
        ("cuStreamSynchronize", "stream:4096", {"current_gpu": 1}),
    ],
)
def test_a_wait_names_its_gpu_only_where_that_is_certain(job, call, step, named):
    arguments = stall(job, call, "sleep", "retain:0", "retain:1", step)["calls"][0]["args"]
    assert {key: arguments[key] for key in ("gpu", "bus", "current_gpu") if key in arguments} == named
    assert [gpu["gpu"] for gpu in job.records("snapshot")[0]["gpus"]] == [0, 1]


@pytest.mark.parametrize("good", [0, 1])
def test_only_the_first_synchronize_after_peer_access_is_marked(job, good):
    record = stall(job, SYNC, f"sleep:{good}", "retain:1", "retain:0", "peer:1", "sync", "sync")
    assert record["calls"][0]["args"].get("after_peer_access", False) == (good == 0)
    assert [(event["gpu"], event["peer"]) for event in job.records("peer_access")] == [(0, 1)]
    assert [gpu["peers"] for gpu in job.records("snapshot")[0]["gpus"]] == [[1], []]


def test_a_refused_context_names_the_gpu_that_another_process_holds(job):
    exclusive = {"FAKE_CUDA_EXCLUSIVE": job.directory / "gpus"}
    holder = job.start(cuda.steps(), "retain:1", "retain:1", "sleep:60", env=exclusive)
    (context,) = job.wait_for_records("context")
    assert cuda.results(job.run(cuda.steps(), "retain:1", env=exclusive), "retain") == [46]
    (failure,) = job.records("failure")
    assert failure["error"] == "CUDA_ERROR_DEVICE_UNAVAILABLE"
    assert (failure["call"]["args"]["bus"], context["pid"]) == (context["bus"], holder.pid)
    holder.popen.send_signal(signal.SIGTERM)
    holder.wait()
    assert len(job.records("context")) == 1


@pytest.mark.parametrize(
    ("call", "step", "code", "name"),
    [
        ("cuInit", "init", 803, "CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
        ("cuInit", "init", 12345, "CUDA_ERROR"),
        (SYNC, "sync", 700, "CUDA_ERROR_ILLEGAL_ADDRESS"),
        (SYNC, "sync", 4, None),
        ("cuCtxEnablePeerAccess", "peer", 704, None),
    ],
)
def test_results_come_back_unchanged_and_errors_are_logged(job, call, step, code, name):
    process = job.run(cuda.steps(), "retain", step, step, env={"FAKE_CUDA_FAIL": f"{call}:{code}"})
    assert cuda.results(process, step) == [code, code]
    assert [(failure["code"], failure["error"]) for failure in job.records("failure")] == [(code, name)] * 2 * bool(
        name
    )
    assert cuda.counts(job)[call] == [2, 2 * bool(name)]
