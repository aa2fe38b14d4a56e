"""Programs that use real UCX with no MPI."""

import pytest
from harness import ABORT_SOON, build, frames_of, line_of, verdicts

OVER_TCP = {"UCX_TLS": "tcp"}


@pytest.fixture
def program():
    return build("ucx_poll.c", "-lucp", "-lucs")


@pytest.mark.quick
def test_a_program_that_only_polls_is_caught(job, program):
    assert job.run(program, "idle", **ABORT_SOON).status == 124
    stall = job.records("stall")[0]
    assert (stall["call"], stall["class"], stall["polling"]) == ("ucp_worker_progress", "progress", True)
    report = job.report()
    assert verdicts(report) == [("stall", [0])]
    assert "poll_workers" in [function for function, _ in frames_of(report, 0)]


@pytest.mark.parametrize("interval", ["500ms", "1s"])
def test_keep_alives_do_not_hide_a_stall(job, program, interval):
    env = OVER_TCP | {"UCX_KEEPALIVE_INTERVAL": interval}
    process = job.run(program, "keepalive", env=env, **ABORT_SOON | {"timeout": "3s"})
    assert process.status == 124
    assert "2 reports" in process.stdout, "polls must have reported keep-alives meanwhile"


@pytest.mark.parametrize("interval", ["3s", "20s"])
def test_a_slow_exchange_is_no_stall(job, program, interval):
    env = OVER_TCP | {"UCX_KEEPALIVE_INTERVAL": interval}
    process = job.run(program, "exchange", 6, env=env, **ABORT_SOON | {"timeout": "3s"})
    assert (process.status, process.stdout) == (0, "done\n")
    assert job.records("start") and not job.records("stall")


@pytest.mark.parametrize(("mode", "call"), [("flush", "ucp_worker_flush"), ("ep_flush", "ucp_ep_flush")])
def test_a_flush_that_is_never_acknowledged_is_caught(job, program, mode, call):
    assert job.run(program, mode, env=OVER_TCP, **ABORT_SOON).status == 124
    assert job.records("stall")[0]["call"] == call
    assert ("flush_unanswered_write", line_of("ucx_poll.c", f"/* {call} */")) in frames_of(job.report(), 0)


def test_polls_pass_through_when_disabled(job, program):
    assert job.run(program, "exchange", 1, env=OVER_TCP, disable="on").stdout == "done\n"
    assert not job.logs.exists()
