"""Faults and terminating signals: logged, and otherwise as without the shim."""

import os
import signal

import pytest
from harness import frames_of, line_of, verdicts, wait_for
from puppets import QUICK, puppet, state_of

THE_FAULT = ("touch", line_of("crashes.c", "the fault is here"))


@pytest.fixture
def crashes():
    return puppet("crashes.c", "-Wno-use-after-free", "-Wno-infinite-recursion")


@pytest.fixture(params=["watched", "unwatched"])
def when(request):
    return request.param


def run_both_ways(job, *argv, **settings):
    plain, shimmed = job.run(*argv, shim=False), job.run(*argv, **settings)
    assert (shimmed.status, shimmed.stdout) == (plain.status, plain.stdout)
    return shimmed


def the_address(process):
    return process.stderr.split("address 0x")[1].split()[0]


@pytest.mark.parametrize(
    ("scenario", "name"),
    [("segv", "SIGSEGV"), ("bus", "SIGBUS"), ("ill", "SIGILL"), ("fpe", "SIGFPE"), ("aborts", "SIGABRT")],
)
def test_a_fatal_signal_is_logged_with_its_stack(job, crashes, scenario, name, when):
    process = run_both_ways(job, crashes, scenario, when)
    assert process.status == -getattr(signal, name)
    assert [fault["signal"] for fault in job.records("fault")] == [name]
    assert name in process.stderr and "hangtrap report" in process.stderr
    report = job.report()
    assert verdicts(report) == [("fault", [0])]
    assert scenario in dict(frames_of(report, 0))


@pytest.mark.parametrize("ending", ["exits", "aborts", "returns", "raises", "raises_now"])
@pytest.mark.quick
def test_the_programs_handler_runs_and_the_first_address_is_kept(job, crashes, ending, when):
    process = run_both_ways(job, crashes, "handled_segv", ending, when)
    assert process.stdout == "handler ran\n"
    (fault,) = job.records("fault")
    assert (fault["signal"], fault["address"]) == ("SIGSEGV", the_address(process))
    assert fault["mappings"][0]["permissions"] == "---p"
    assert not fault.get("overflow")
    assert frames_of(job.report(), 0)[0] == THE_FAULT


def test_a_handler_that_hangs_does_not_hide_the_fault(job, crashes):
    process = job.start(crashes, "handled_segv", "hangs", "watched", **QUICK)
    (fault,) = job.wait_for_records("fault")
    assert fault["unfinished"] and fault["address"] == the_address(process)


@pytest.mark.parametrize(("how", "faults"), [("abort", 1), ("raise", 0)])
def test_a_handled_sigabrt_is_a_fault_only_inside_abort(job, crashes, how, faults):
    run_both_ways(job, crashes, "handled_abort", how, "watched")
    assert len(job.records("fault")) == faults


@pytest.mark.parametrize("where", ["main", "thread"])
def test_a_stack_overflow_is_seen_in_any_thread(job, crashes, where, when):
    assert run_both_ways(job, crashes, "overflow", where, when).status == -signal.SIGSEGV
    (fault,) = job.records("fault")
    assert fault["overflow"] and fault["main"] == (where == "main")


@pytest.mark.parametrize("how", ["repairs", "jumps"])
def test_thousands_of_survived_faults_are_no_finding(job, crashes, how):
    assert run_both_ways(job, crashes, "survives", how, "watched", **QUICK).stdout == "survived 20000\n"
    assert job.report()["findings"] == []


def test_faults_in_several_threads_at_once_give_one_record(job, crashes, when):
    run_both_ways(job, crashes, "all_at_once", when)
    assert len(job.records("fault")) == 1
    assert THE_FAULT in frames_of(job.report(), 0)


def test_a_crash_inside_malloc_is_logged(job, crashes, when):
    assert run_both_ways(job, crashes, "inside_malloc", when).status < 0
    assert "inside_malloc" in dict(frames_of(job.report(), 0))


def test_faults_can_be_left_alone(job, crashes):
    run_both_ways(job, crashes, "segv", "watched", faults="OFF")
    assert not job.records("fault")


def test_the_program_sees_only_its_own_dispositions_and_ignoring_survives_exec(job, crashes, when):
    process = run_both_ways(job, crashes, "dispositions", when)
    assert "foreign" not in process.stdout and "SigIgn" in process.stdout


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(("scenario", "state"), [("asleep", "S"), ("in_kernel", "D")])
def test_a_terminating_signal_records_the_stacks_and_kills(job, scenario, state, number):
    default = {"preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)}
    for shim in (False, True):
        process = job.start(puppet("stalls.c"), scenario, popen=default, shim=shim).wait_for_output("entered")
        job.wait_for_records("start", count=int(shim))
        wait_for(lambda pid=process.pid: state_of(pid) == state, f"state {state}")
        os.kill(process.pid, number)
        assert process.wait(20).status == -number
    assert [record["signal"] for record in job.records("signal")] == [number.name]
    assert scenario in dict(frames_of(job.report(), 0))


@pytest.mark.parametrize("how", ["default", "handler", "sigwait"])
@pytest.mark.quick
def test_sigterm_does_what_the_program_arranged(job, crashes, how):
    endings = []
    for shim in (False, True):
        process = job.start(crashes, "awaits_term", how, "watched", shim=shim, **QUICK).wait_for_output("ready")
        os.kill(process.pid, signal.SIGTERM)
        endings.append((process.wait().status, process.stdout))
    assert endings[0] == endings[1]
    assert len(job.records("snapshot")) == (how != "sigwait")


@pytest.mark.parametrize("scenario", ["on_a_coroutine", "with_a_tiny_alternate_stack", "wants_interruption"])
def test_unusual_arrangements_for_signals_are_respected(job, crashes, scenario):
    assert run_both_ways(job, crashes, scenario, "watched", **QUICK).stdout == "survived\n"
    assert not job.records("fault")


def test_sigterm_kills_a_forked_child_in_state_d(job):
    parent = job.start(puppet("stalls.c"), "has_a_stuck_child").wait_for_output("\n")
    child = int(parent.stdout.split()[1])
    wait_for(lambda: state_of(child) == "D", "state D")
    os.kill(child, signal.SIGTERM)
    assert f"status {signal.SIGTERM:d}" in parent.wait(20).stdout
