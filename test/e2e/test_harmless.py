"""A healthy program does the same with the shim as without."""

import math
import signal

import pytest
from harness import OPEN_MPI, build, build_library, linked_to
from puppets import (
    QUICK,
    QUICK_ABORT,
    Island,
    as_rank,
    cuda_named_puppet,
    java,
    puppet,
    puppet_library,
    run_both_ways,
    watching_agent,
)

THREADS_OF_PARENT = "grep Threads /proc/$PPID/status"


@pytest.mark.parametrize(
    "argv",
    [
        ["bash", "-c", "grep Threads /proc/$$/status; ls /proc/$$/fd; ls /dev/shm; cat /proc/sysvipc/sem | wc -l"],
        ["unshare", "--user", "echo", "entered"],
        ["mpirun.mpich", "-iface", "lo", "-np", "2", "sh", "-c", THREADS_OF_PARENT],
        OPEN_MPI.command(1, "sh", "-c", THREADS_OF_PARENT),
    ],
    ids=["shell", "unshare", "hydra", "mpirun"],
)
def test_a_process_with_no_watched_call_gets_no_thread_file_or_output(job, argv):
    process = run_both_ways(job, *Island(job).enter, *argv, timeout="a bad value", env={"TMPDIR": job.directory})
    assert process.status == 0 and process.stdout
    assert not job.logs.exists()


def test_the_threads_start_with_the_first_watched_call_unless_disabled(job):
    habits = puppet("habits.c")
    assert job.run(habits, "counts_threads").stdout == "threads 1\n"
    assert job.run(habits, "counts_threads", "watched", disable=" On ").stdout == "threads 1\n"
    assert not job.logs.exists()
    assert job.run(habits, "counts_threads", "watched").stdout == "threads 3\n"


@pytest.mark.parametrize(
    ("scenario", "output"),
    [
        ("forks", "child 500\nchild 600\nchild f\nsystem 700\n"),
        ("vforks", "child 800\nhandled\n"),
        ("execs", "failed 1\ngiven a b\n"),
        ("closes_its_pipe", "end of file 0\n"),
        ("changes_directory", "moved 0\n"),
        ("short_threads", "leaked 0\n"),
        ("many_threads", "joined\n"),
        ("main_leaves", "flushed at exit\n"),
        ("main_leaves_a_c11_thread", "all done\n"),
        ("exits_quickly", ""),
        ("forks_in_a_registration", "child 0\n"),
        ("keeps_errno", "at start 0\nkept 1\npassed on 1\n"),
        ("exits_late", "exit handler\n"),
    ],
)
@pytest.mark.quick
def test_common_habits_work(job, scenario, output):
    process = run_both_ways(job, *Island(job).enter, puppet("habits.c"), scenario)
    assert process.stdout == output
    assert job.report()["findings"] == []
    if scenario != "execs":
        assert (process.pid, process.status) in [(end["pid"], end["code"]) for end in job.records("exit")]


def test_a_rank_that_becomes_another_program_is_not_taken_for_dead(job):
    job.start(puppet("stalls.c"), "idle", env=as_rank(0, 2), **QUICK).wait_for_output("watched")
    job.run(puppet("habits.c"), "execs", env=as_rank(1, 2), **QUICK)
    job.run("sleep", 1, shim=False)
    assert len(job.records("start")) == 2
    assert not job.records("neighbour")


def test_files_that_take_the_place_of_closed_descriptors_are_never_written(job):
    process = run_both_ways(job, puppet("habits.c"), "closes_everything", **QUICK)
    assert process.stdout == "0 " * 30 + "next 30\n"
    assert job.records("stall") and job.records("snapshot") and job.records("exit")


@pytest.mark.parametrize("form", ["program", "plugin"])
def test_exceptions_and_thread_cancellation_unwind_through_wrappers(job, form):
    if form == "program":
        argv = [puppet("unwinding.cpp", compiler="g++")]
    else:
        plugin = build_library(
            "unwinding.cpp", "plugin.so", "-DPLUGIN", *linked_to(cuda_named_puppet()), compiler="g++"
        )
        argv = [build("plugin_host.c"), plugin, "unwind_all"]
    process = run_both_ways(job, *Island(job).enter, *argv, **QUICK_ABORT)
    assert process.stdout.count("unwound after") == 3 and "caught thrown" in process.stdout
    assert job.report()["findings"] == []
    assert not job.records("overdue")


def test_a_breakpoint_in_a_wrapper_outlasts_the_start_of_the_watchdog(job):
    assert job.run(puppet("habits.c"), "patches_a_wrapper").stdout == "patched 1, kept 1\n"


@pytest.mark.parametrize("how", ["cancel", "longjmp"])
def test_a_thread_that_leaves_a_registration_without_returning_is_no_stall_and_keeps_no_turn(job, how):
    argv = (*Island(job).enter, puppet("turns.c"), "abandons_and_goes_on", how)
    assert run_both_ways(job, *argv, timeout="4s", action="abort", grace=0).stdout == "left\ninside\n"
    assert job.records("exit")[0]["gates"]["register"]["taken"] == 2
    assert not job.records("stall") and not job.records("overdue")


def test_a_report_cuts_no_sleep_short(job):
    for shim in (False, True):
        assert job.run(puppet("habits.c"), "sleeps_beside_a_stall", shim=shim, **QUICK).stdout == "slept 0 0 0 1\n"
    assert len(job.records("snapshot")[0]["threads"]) == 5


@pytest.mark.parametrize(("words", "status"), [([], -(signal.SIGRTMAX - 5)), (["handled"], 0)])
def test_the_signal_that_a_report_uses_stays_the_programs(job, words, status):
    argv = (puppet("habits.c"), "uses_real_time_signals_after_a_stall", *words)
    shimmed = job.start(*argv, **QUICK)
    assert job.wait_for_records("snapshot")[0]["threads"][0]["how"] == "signal"
    (job.directory / "go").touch()
    plain = job.run(*argv, shim=False)
    assert (shimmed.wait().status, shimmed.stdout) == (plain.status, plain.stdout)
    assert plain.status == status


def test_an_address_sanitized_program_keeps_default_options_of_its_own(job):
    program = build("habits.c", "-fsanitize=address", "-DOWN_OPTIONS", *linked_to(puppet_library()))
    argv = ("setarch", "-R", program, "keeps_errno")
    assert "does not come first" in job.run(*argv, env={"LD_PRELOAD": puppet_library()}).stderr
    assert run_both_ways(job, *argv).status == 42
    assert job.run(*argv, disable="on").status == 42
    assert job.records("start")


@pytest.mark.parametrize("flags", ["-fsanitize=address", "-fsanitize=address -static-libasan", "-fsanitize=thread"])
def test_programs_built_with_a_sanitizer_run(job, flags):
    program = build("habits.c", *flags.split(), *linked_to(puppet_library()))
    for scenario in ("many_threads", "keeps_errno", "closes_its_pipe"):
        assert run_both_ways(job, "setarch", "-R", program, scenario).status == 0
    assert len(job.records("exit")) == 3


def test_a_jvm_takes_its_faults_as_usual(job):
    jvm = java(job, "NullChecks.java")
    assert run_both_ways(job, *jvm, "NullChecks").stdout == "30 200\n"
    assert not job.logs.exists()

    watched = job.run(*jvm, watching_agent(), "NullChecks", **QUICK)
    assert (watched.status, watched.stdout, watched.stderr) == (0, "30 200\n", "")
    (end,) = job.records("exit")
    assert (end["pid"], end["calls"]) == (watched.pid, {"cuStreamSynchronize": [1, 0]})
    assert not job.records("fault") and job.report()["findings"] == []


def test_a_jvm_that_faults_thousands_of_times_gives_no_finding(job):
    command = (
        *java(job, "NullChecks.java", "NullStorm.java"),
        watching_agent(),
        "-XX:TieredStopAtLevel=1",
        "NullStorm",
    )
    plain, watched = job.run(*command, shim=False), job.run(*command, **QUICK)
    assert (plain.status, watched.status, watched.stderr) == (0, 0, plain.stderr) and float(watched.stdout) < math.inf
    assert job.records("exit") and not job.records("fault") and job.report()["findings"] == []
