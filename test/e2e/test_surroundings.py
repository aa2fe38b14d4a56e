"""The job runs, and timeouts hold, whatever becomes of the log directory, /dev/shm or the settings."""

import os
import random
import re
import shutil
import signal
import tempfile
from pathlib import Path

import pytest
from harness import LIBRARY, wait_for
from puppets import QUICK, QUICK_ABORT, Island, as_rank, puppet, puppet_library

SHM = "mount -t tmpfs tmpfs /dev/shm"
BAD_DIRECTORIES = {
    "read-only": "mount -t tmpfs -o ro tmpfs logs",
    "full": "mount -t tmpfs -o size=4k tmpfs logs && head -c 4096 /dev/zero >logs/filler",
    # A FUSE mount that nobody serves.
    "hung": "exec 9<>/dev/fuse && mount -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 hung logs",
}
BAD_SHM = {
    "full": "mount -t tmpfs -o size=4k tmpfs /dev/shm",
    "read-only": "mount -t tmpfs -o ro tmpfs /dev/shm",
    "missing": "mount -t tmpfs tmpfs /dev",
}
with_fuse = pytest.mark.skipif(not os.access("/dev/fuse", os.W_OK), reason="this user cannot open /dev/fuse")
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as other users")


@pytest.fixture
def stalls():
    return puppet("stalls.c")


def finish(job, *processes):
    (job.directory / "go").touch()
    (job.directory / "end").touch()
    return [process.wait().status for process in processes]


@pytest.mark.parametrize("kind", ["read-only", "full", pytest.param("hung", marks=with_fuse)])
def test_a_bad_log_directory_harms_nothing_and_timeouts_hold(job, stalls, kind):
    node = Island(job, f"{SHM} && mkdir logs && {BAD_DIRECTORIES[kind]}")
    healthy = node.run(puppet("habits.c"), "keeps_errno", dir="logs")
    assert (healthy.status, healthy.stdout) == (0, "at start 0\nkept 1\npassed on 1\n")
    assert healthy.stderr.count("cannot write logs") == (kind != "hung")

    piped = node.run("bash", "-c", f"{stalls} asleep 2>&1 | cat; exit ${{PIPESTATUS[0]}}", dir="logs", **QUICK_ABORT)
    assert piped.status == 124 and "has been in cuStreamSynchronize" in piped.stdout
    crashes = puppet("crashes.c", "-Wno-use-after-free", "-Wno-infinite-recursion")
    for when in ("watched", "unwatched"):
        assert node.run(crashes, "segv", when, dir="logs").status == -signal.SIGSEGV


def stuck_in_fuse(pid):
    """Returns each thread that waits for a FUSE server, with the number of times that it has gone to sleep."""
    return {
        task.name: re.search(r"\nvoluntary_ctxt_switches:\s*(\d+)", (task / "status").read_text())[1]
        for task in Path(f"/proc/{pid}/task").iterdir()
        if "fuse" in (task / "wchan").read_text()
    }


@with_fuse
def test_watched_calls_go_on_while_the_log_directory_hangs(job):
    node = Island(job, f"{SHM} && mkdir logs && {BAD_DIRECTORIES['hung']}")
    process = node.start(puppet("surroundings.c"), "keeps_calling", dir="logs", **QUICK)
    stuck = wait_for(lambda: stuck_in_fuse(process.pid), "the writer to hang")
    assert len(stuck) == 1 and str(process.pid) not in stuck

    (job.directory / "go").touch()
    assert process.wait_for_output("done").stdout == "2000 rounds done\n"
    assert stuck_in_fuse(process.pid) == stuck, "the writer must have slept through all of those calls"
    assert finish(job, process) == [0]


def sole_poller(job, traces):
    """Waits until one rank polls eight times while no other names a path in the log directory, and returns it.
    One such spell is enough, since on a loaded machine the lead may change hands."""

    def counts(text):
        return {rank: trace.read_text().count(text) for rank, trace in traces.items()}

    def spell():
        touched, polled = counts(str(job.logs)), counts('/request"')
        wait_for(lambda: any(count >= polled[rank] + 8 for rank, count in counts('/request"').items()), "eight polls")
        active = [rank for rank, count in counts(str(job.logs)).items() if count > touched[rank]]
        return active if len(active) == 1 else None

    return wait_for(spell, "all ranks but one to leave the log directory alone")[0]


@with_fuse
def test_a_process_that_hangs_in_the_log_directory_keeps_no_other_from_ending(job, stalls):
    node = Island(job, f"{SHM} && mkdir logs && {BAD_DIRECTORIES['hung']}")
    first = node.start(stalls, "idle", dir="logs/below")
    wait_for(lambda: stuck_in_fuse(first.pid), "the writer to hang")
    assert node.run(puppet("habits.c"), "keeps_errno", dir="logs/below", limit=20).status == 0
    assert node.run(stalls, "asleep", dir="logs/below", limit=20, **QUICK_ABORT).status == 124
    assert first.status is None


def test_one_process_of_a_node_polls_the_log_directory_and_another_when_it_dies(job, stalls):
    traces = {rank: job.directory / f"trace{rank}" for rank in range(4)}
    ranks = {}
    for rank, trace in traces.items():
        strace = ("strace", "-f", "-e", "trace=%file", "-o", trace, "-E", f"LD_PRELOAD={LIBRARY}")
        ranks[rank] = job.start(*strace, stalls, "idle", shim=False, env=as_rank(rank, 4), dir=job.logs, **QUICK)
    job.wait_for_records("start", 4)
    leader = sole_poller(job, traces)
    ranks.pop(leader).kill()
    assert sole_poller(job, traces) != leader
    assert finish(job, *ranks.values()) == [0, 0, 0]


@pytest.mark.parametrize("kind", BAD_SHM)
def test_without_shared_memory_ranks_still_log_and_abort_together(job, stalls, kind):
    node = Island(job, BAD_SHM[kind])
    idle = node.start(stalls, "idle", env=as_rank(1, 2), **QUICK_ABORT).wait_for_output("watched")
    stalled = node.start(stalls, "asleep", env=as_rank(0, 2), **QUICK_ABORT)
    assert [stalled.wait().status, idle.wait().status] == [124, 124]
    assert "cannot use the node table" in stalled.stderr
    assert {snapshot["rank"] for snapshot in job.records("snapshot")} == {0, 1}


def test_a_limit_on_file_size_does_not_kill_the_job(job):
    process = job.run("prlimit", "--fsize=1000", puppet("habits.c"), "keeps_errno")
    assert process.status == 0


def damage(table, how):
    if how == "removed":
        table.unlink()
    elif how == "truncated":
        os.truncate(table, 0)
    else:
        with table.open("r+b") as file:
            file.write(random.Random(1).randbytes(1 << 20) if how == "garbage" else bytes(1 << 20))


@pytest.mark.parametrize("how", ["removed", "truncated", "garbage", "zeroed"])
def test_damage_to_the_node_table_in_mid_job_harms_nothing_and_hides_no_later_stall(job, stalls, how):
    node = Island(job)
    options = QUICK_ABORT | {"timeout": "1s"}
    worker = node.start(stalls, "polls", "work", 60, env=as_rank(0, 2), **options)
    late = node.start(stalls, "beside", "progress", "completes", env=as_rank(1, 2), **options)
    job.wait_for_records("start", 2)
    (table,) = node.shm.iterdir()
    damage(table, how)
    assert [late.wait().status, worker.wait().status] == [124, 124]
    assert "worked" in late.stdout
    assert not job.records("fault")
    assert list(node.shm.iterdir()) == []


@pytest.mark.parametrize("faults", ["on", "off"])
def test_an_idle_process_survives_a_truncated_table(job, stalls, faults):
    node = Island(job)
    process = node.start(stalls, "idle", faults=faults).wait_for_output("watched")
    damage(next(node.shm.iterdir()), "truncated")
    wait_for(lambda: "was damaged" in process.stderr, "the warning")
    assert finish(job, process) == [0]


@pytest.mark.parametrize("what", ["link", "pipe", "readable", "garbage", pytest.param("foreign", marks=as_root)])
def test_a_planted_table_is_never_used_or_followed(job, stalls, what):
    node = Island(job)
    first = node.start(stalls, "idle", job="same").wait_for_output("watched")
    (table,) = node.shm.iterdir()
    first.kill()
    table.unlink()
    victim = job.directory / "victim"
    victim.write_text("precious")
    victim.chmod(0o600)
    if what == "link":
        table.symlink_to(victim)
    elif what == "pipe":
        os.mkfifo(table, 0o600)
    else:
        table.write_text("precious")
        table.chmod(0o644 if what == "readable" else 0o600)
        os.chown(table, 12345 if what == "foreign" else -1, -1)

    process = node.run(stalls, "asleep", job="same", **QUICK_ABORT)
    assert process.status == 124
    assert victim.read_text() == "precious"
    if what in ("readable", "foreign"):
        assert table.read_text() == "precious"
    assert ("cannot use the node table" in process.stderr) == (what != "garbage")


def test_the_next_job_sweeps_what_sigkill_left_but_not_a_live_jobs_table(job, stalls):
    node = Island(job)
    live = node.start(stalls, "idle").wait_for_output("watched")
    (kept,) = node.shm.iterdir()
    node.start(stalls, "idle").wait_for_output("watched").kill()
    assert len(list(node.shm.iterdir())) == 2
    node.run(puppet("habits.c"), "keeps_errno")
    assert list(node.shm.iterdir()) == [kept]
    assert finish(job, live) == [0]
    assert node.leftovers() == []


def test_one_jobs_abort_leaves_another_job_alone(job, stalls):
    other = job.start(stalls, "idle", env=as_rank(0, 1, "other"), **QUICK_ABORT).wait_for_output("watched")
    assert job.run(stalls, "asleep", env=as_rank(0, 1), **QUICK_ABORT).status == 124
    assert finish(job, other) == [0]


def test_two_runs_never_share_a_directory(job):
    for environment in ({}, {}, as_rank(0, 2, "a"), as_rank(1, 2, "b"), as_rank(1, 2, "a")):
        job.run(puppet("habits.c"), "keeps_errno", job="../name", env=environment)
    starts = {path.parent.name: path.read_text().count('"start"') for path in job.logs.glob("*/*.jsonl")}
    assert starts == {"_._name": 1, "_._name.2": 1, "_._name.3": 2, "_._name.4": 1}


def test_children_forked_before_any_watched_call_are_one_run(job):
    assert job.run(puppet("turns.c"), "crowd", 20, 5000, "quiet").status == 0
    assert job.report()["calls"]["cuMemHostRegister_v2"] == {"count": 160, "failed": 0}


def test_a_dead_rank_is_seen_by_its_neighbour_even_if_it_was_the_leader(job, stalls):
    ranks = [job.start(stalls, "idle", env=as_rank(rank, 2), **QUICK).wait_for_output("watched") for rank in (0, 1)]
    ranks[0].kill()
    (seen,) = job.wait_for_records("neighbour")
    assert (seen["rank"], seen["process"]["rank"], seen["process"]["status"]) == (1, 0, "dead")
    wait_for(lambda: any('"dead"' in path.read_text() for path in job.logs.glob("*/*.state")), "the state")


def test_bad_settings_get_one_warning_for_the_node_and_the_job_runs(job, stalls):
    bad = {"timout": "5", "action": "abrot", "slots": "0"}
    ranks = [job.start(stalls, "idle", env=as_rank(rank, 2), **bad).wait_for_output("watched") for rank in (0, 1)]
    assert finish(job, *ranks) == [0, 0]
    said = ranks[0].stderr + ranks[1].stderr
    assert len(said.splitlines()) == 3
    assert "did you mean HANGTRAP_TIMEOUT?" in said and "did you mean abort?" in said


@pytest.fixture
def public():
    """Copies of the shim and two programs that any user can run, in a directory that any can write."""
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        directory.chmod(0o1777)
        for path in (LIBRARY, puppet_library(), puppet("stalls.c"), puppet("turns.c")):
            shutil.copy(path, directory)
        yield directory


def start_as(user, node, public, program, *words, **settings):
    become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "env", "-C", public]
    variables = [f"LD_PRELOAD={public / LIBRARY.name}", f"LD_LIBRARY_PATH={public}"]
    return node.start(*become, *variables, public / program, *words, shim=False, dir=f"logs{user}", **settings)


@as_root
def test_two_ordinary_users_do_not_meet(job, public):
    node = Island(job)
    holder = start_as(12345, node, public, "turns", "holds", job="same").wait_for_output("holding")
    assert (
        start_as(12346, node, public, "turns", "passes", job="same", timeout="off", lock_wait="1h").wait().status == 0
    )
    assert start_as(12346, node, public, "stalls", "with_threads", job="same", **QUICK_ABORT).wait().status == 124
    assert holder.status is None
    job.logs = public / "logs12346"
    sleepers = [thread for thread in job.records("snapshot")[0]["threads"] if thread.get("unwoken")]
    assert sleepers and all("stack" in thread for thread in sleepers)
    assert not job.records("note")


@as_root
def test_a_semaphore_planted_by_another_user_is_passed_over(job, public):
    node = Island(job)
    first = start_as(12345, node, public, "turns", "holds").wait_for_output("holding")
    ((key, found, size),) = node.semaphores()
    first.kill()
    node.run("ipcrm", "-s", found, shim=False)
    node.run("perl", "-e", f"defined semget({key}, {size}, 01666) or die", shim=False)
    planted = node.semaphores()
    process = start_as(12345, node, public, "turns", "crowd", 5, 5000, "quiet").wait()
    assert "most 1 " in process.stdout and process.stderr == ""
    assert planted and node.semaphores() == planted


@pytest.mark.parametrize("when", ["between jobs", "in mid-job"])
@pytest.mark.parametrize("values", ["88, 88, 88, 88, 88", "1, 0, 1, 88, 1", "1, 0, 0, 0, 32767"])
def test_a_corrupt_semaphore_heals(job, when, values):
    node, turns = Island(job), puppet("turns.c")
    first = node.start(turns, "holds").wait_for_output("holding")
    if when == "between jobs":
        first.kill()
    ((_, found, _),) = node.semaphores()
    spoil = f"use IPC::SysV 'SETALL'; semctl({found}, 0, SETALL, pack('s*', {values}, 0)) or die"
    assert node.run("perl", "-e", spoil, shim=False).status == 0
    process = node.run(turns, "crowd", 5, 5000, "quiet", lock_wait="500ms")
    assert "most 1 " in process.stdout and process.stderr == ""
    (job.directory / "release").touch()
    assert finish(job, first) == [0 if when == "in mid-job" else -signal.SIGKILL]
