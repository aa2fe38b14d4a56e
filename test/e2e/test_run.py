"""hangtrap run and hangtrap config."""

import os
import pty
import re
import shutil
import signal
import sys

import pytest
from cluster import lone_rank
from harness import COMMAND, LIBRARY, OPEN_MPI, ROOT, line_of, wait_for
from puppets import as_rank, puppet

COUNT_SIGNALS = """
import signal, sys
wanted = {signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(number.name, flush=True)
sys.exit(7)
"""


def start(job, *argv, **options):
    return job.start(COMMAND, "run", *argv, shim=False, **options)


def environment_of(job, *options, **settings):
    process = job.hangtrap("run", *options, "--", "env", "-0", **settings)
    return dict(entry.split("=", 1) for entry in process.stdout.split("\0") if entry)


@pytest.mark.quick
def test_a_hang_is_aborted_and_reported_on_stderr(job):
    run = job.hangtrap("run", "--timeout", "1s", "--abort", "--", lone_rank(), "stall", grace="200ms")

    assert (run.status, run.stdout) == (124, "running\n")
    assert run.stderr.endswith(job.hangtrap("report").stdout)
    assert f"lone_rank.c:{line_of('lone_rank.c', 'the stall')}" in run.stderr


CRASHING_LAUNCHER = """
import os, signal, subprocess, sys
subprocess.run(sys.argv[1:], env=os.environ | {"PMI_RANK": "0", "PMI_SIZE": "1"})
os.kill(os.getpid(), signal.SIGSEGV)
"""


def test_a_launcher_that_crashes_afterwards_does_not_hide_its_job(job):
    command = (sys.executable, "-c", CRASHING_LAUNCHER, lone_rank(), "stall")
    run = job.hangtrap("run", "--timeout", "1s", "--abort", "--", *command, grace="200ms")

    _, of_launcher, of_job = run.stderr.split("\njob ")
    assert "SIGSEGV" in of_launcher and "no launcher had started it as a rank" in of_launcher
    assert "stalled" in of_job
    assert job.hangtrap("report").stdout == f"job {of_job}"


def test_the_demo_names_the_loop_that_does_not_end(job):
    demo = job.run(ROOT / "tools/demo/run", COMMAND.parent.parent, shim=False, limit=120)

    assert demo.status == 0, demo.stdout
    assert re.search(r"Cause.*rank 2 .*MPI_Allreduce", demo.stdout)
    assert "refine_mesh" in demo.stdout and "ucp_worker_progress" in demo.stdout


def test_an_mpi_program_with_no_launcher_runs(job):
    local = {"OMPI_MCA_oob_tcp_if_include": "lo", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
    run = job.hangtrap("run", OPEN_MPI.build("hosts.c"), "healthy", env=local)

    assert (run.status, run.stdout) == (0, "running\n") and "No findings" in run.stderr


def test_options_become_settings_and_the_directory_is_absolute(job):
    seen = environment_of(job, "--timeout=10m", "--abort", "--dir", "a b", timeout="1s")

    assert (seen["HANGTRAP_TIMEOUT"], seen["HANGTRAP_ACTION"]) == ("10m", "abort")
    assert seen["HANGTRAP_DIR"] == str(job.directory / "a b")
    assert environment_of(job)["HANGTRAP_DIR"] == str(job.logs)


@pytest.mark.parametrize(
    "before, after",
    [("", LIBRARY), ("libm.so.6", f"libm.so.6:{LIBRARY}"), (f"{LIBRARY} libm.so.6", f"{LIBRARY} libm.so.6")],
    ids=["empty", "another", "already-there"],
)
def test_an_existing_preload_is_kept(job, before, after):
    assert environment_of(job, env={"LD_PRELOAD": before})["LD_PRELOAD"] == str(after)


def test_each_run_gets_a_fresh_name_unless_the_user_chose_one(job):
    assert environment_of(job)["HANGTRAP_JOB"] != environment_of(job)["HANGTRAP_JOB"]
    assert environment_of(job, env={"HANGTRAP_JOB": "mine"})["HANGTRAP_JOB"] == "mine"


def test_a_reused_name_reports_only_the_new_run(job):
    name = {"HANGTRAP_JOB": "mine"}
    first = job.hangtrap("run", "--timeout=1s", "--abort", lone_rank(), "stall", env=name, grace="200ms")
    second = job.hangtrap("run", lone_rank(), "quick", env=name)

    assert (first.status, second.status) == (124, 0)
    assert "job mine:" in first.stderr
    assert "job mine.2:" in second.stderr and "job mine:" not in second.stderr


def test_a_command_that_was_never_watched_is_pointed_out(job):
    assert "made no watched call" in job.hangtrap("run", "true").stderr


def test_under_a_launcher_it_becomes_the_command_and_leaves_the_name_to_the_launcher(job):
    rank = {"PMIX_RANK": 3, "PMIX_NAMESPACE": "x"}
    run = start(job, "sh", "-c", 'echo $$ "$LD_PRELOAD" "${HANGTRAP_JOB-none}"', env=rank).wait()

    assert (run.stdout, run.stderr) == (f"{run.pid} {LIBRARY} none\n", "")


@pytest.mark.parametrize(
    "script, status", [("exit 0", 0), ("exit 42", 42), ("kill -KILL $$", -9), ("kill -TERM $$", -15)]
)
def test_it_ends_as_the_command_does(job, script, status):
    assert job.hangtrap("run", "sh", "-c", script).status == status


def test_a_closed_stderr_does_not_change_the_status(job):
    script = "import os, signal, sys; r, w = os.pipe(); os.close(r); os.dup2(w, 2);"
    script += "signal.signal(signal.SIGPIPE, signal.SIG_DFL); os.execv(sys.argv[1], sys.argv[1:])"
    assert job.run(sys.executable, "-c", script, COMMAND, "run", lone_rank(), shim=False).status == 0


def test_the_command_keeps_its_input_and_its_signal_state(job):
    (job.directory / "input").write_text("text\n")
    before = 'exec <input env --ignore-signal=HUP,CHLD --block-signal=USR1 "$@" grep -hE "^(text|Sig[BI])" -'
    script = ["sh", "-c", before + " /proc/self/status", "sh"]
    plain, wrapped = job.run(*script, shim=False), job.run(*script, COMMAND, "run", shim=False)

    assert plain.stdout.startswith("text\nSigBlk")
    assert (wrapped.status, wrapped.stdout) == (0, plain.stdout)


def test_signals_are_passed_on(job):
    run = start(job, sys.executable, "-c", COUNT_SIGNALS).wait_for_output("ready")
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGUSR1, signal.SIGUSR2):
        os.kill(run.pid, number)
        run.wait_for_output(number.name)
    os.kill(run.pid, signal.SIGTERM)

    assert run.wait().status == 7


def test_a_signal_to_the_whole_group_reaches_the_command_once(job):
    run = start(job, sys.executable, "-c", COUNT_SIGNALS).wait_for_output("ready")
    os.kill(run.pid, signal.SIGSTOP)  # so that a second copy could not merge with the first
    os.killpg(run.pid, signal.SIGUSR1)
    run.wait_for_output("SIGUSR1")
    os.kill(run.pid, signal.SIGCONT)
    os.kill(run.pid, signal.SIGTERM)

    assert (run.wait().status, run.stdout) == (7, "ready\nSIGUSR1\n")


def test_control_c_reaches_the_command_once(job):
    keyboard, terminal = pty.openpty()
    command = ["sh", "-c", f'exec <{os.ttyname(terminal)} "$@"', "sh", COMMAND, "run", sys.executable]
    run = job.start(*command, "-c", COUNT_SIGNALS, shim=False).wait_for_output("ready")
    # Stopped, the supervisor cannot send a copy early enough for the two to merge.
    os.kill(run.pid, signal.SIGSTOP)
    os.write(keyboard, b"\x03")
    run.wait_for_output("SIGINT")
    os.kill(run.pid, signal.SIGCONT)
    os.kill(run.pid, signal.SIGTERM)

    assert (run.wait().status, run.stdout) == (7, "ready\nSIGINT\n")
    os.close(keyboard)
    os.close(terminal)


def test_killing_it_kills_the_command(job):
    run = start(job, lone_rank(), "idle").wait_for_output("running")
    os.kill(run.pid, signal.SIGKILL)

    assert wait_for(lambda: not run.members(), "the command to end")


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        ([], 2, "no command"),
        (["--timeout"], 2, "--timeout needs a value"),
        (["--timeout", "soon", "touch", "ran"], 2, '"soon"'),
        (["--dir=", "touch", "ran"], 2, "--dir needs a value"),
        (["--dir", "d" * 1020, "touch", "ran"], 2, "--dir"),
        (["--loud", "touch", "ran"], 2, "unknown option --loud"),
        (["no-such-\033[2Jprogram"], 127, "cannot run 'no-such-\\x1b"),
        (["/dev/null"], 126, "Permission denied"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.quick
def test_bad_usage_is_explained_and_runs_nothing(job, arguments, status, message):
    run = job.hangtrap("run", *arguments)

    assert run.status == status and message in run.stderr
    assert not (job.directory / "ran").exists()


def test_a_library_that_cannot_be_preloaded_is_an_error(job):
    copy = job.directory / "a b/bin/hangtrap"
    copy.parent.mkdir(parents=True)
    shutil.copy(COMMAND, copy)
    missing = job.run(copy, "run", "true", shim=False)
    shutil.copytree(LIBRARY.parent, job.directory / "a b/lib")
    spaced = job.run(copy, "run", "true", shim=False)

    assert missing.status == 2 and "cannot find libhangtrap.so" in missing.stderr
    assert spaced.status == 2 and "no space" in spaced.stderr


def test_config_shows_each_setting_as_the_library_logs_it(job):
    settings = {"timeout": "1:30:00", "action": " Abort", "serialize": "verbs", "dir": job.logs}
    config = job.hangtrap("config", **settings)
    job.run(lone_rank(), **settings)

    shown = dict(re.findall(r"^(HANGTRAP_\w+)=(.*?) +\(default: .+\)\n    \S", config.stdout, re.MULTILINE))
    assert config.status == 0 and shown["HANGTRAP_ACTION"] == "abort"
    assert shown == job.records("node")[0]["settings"]


def test_config_explains_bad_settings(job):
    config = job.hangtrap("config", timout="5", action="abrot", dir="\033[2J")

    assert config.status == 1
    assert "did you mean HANGTRAP_TIMEOUT?" in config.stderr and "did you mean abort?" in config.stderr
    assert "HANGTRAP_ACTION=report" in config.stdout and "\033" not in config.stdout


def test_a_failed_launcher_says_nothing_of_another_run_with_the_same_name(job):
    fails = OPEN_MPI.command(1, "sh", "-c", "echo ready; until [ -e fail ]; do sleep 0.05; done; exit 1")
    process = job.start(COMMAND, "run", "--", *fails, shim=False, job="same")
    process.wait_for_output("ready")
    other = job.start(puppet("stalls.c"), "idle", env=as_rank(0, 1), job="same")
    job.wait_for_records("start")
    (job.directory / "fail").touch()
    assert process.wait().status == 1 and other.status is None
    assert "\njob same" in process.stderr and "Cause" not in process.stderr
