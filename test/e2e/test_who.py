"""Each finding about who is at fault, made for real, and the near misses that must not give it."""

import contextlib
import os
import re
import signal
import time

import pytest
from harness import ABORT_SOON, COMMAND, MPICH, frames_of, line_of, wait_for
from mpi_support import ALL, BOTH, PATIENCE, diagnose, first, ids_of, on, start, text_of, wait_until_hung
from puppets import state_of

SOURCE = "mpi/who.c"
EVERYONE = [0, 1, 2, 3]
on_both = pytest.mark.parametrize(**on(BOTH))


def at(marker):
    return f"who.c:{line_of(SOURCE, f'/* {marker} */')}"


def hang(job, mpi, case, **options):
    return diagnose(job, mpi, 4, mpi.build(SOURCE), case, **options)


def launch(job, mpi, case, **options):
    return start(job, mpi, 4, mpi.build(SOURCE), case, **options)


def pids(job):
    return {record["rank"]: record["pid"] for record in job.wait_for_records("mpi_init", 4)}


def signal_each(targets, *numbers):
    for number in numbers:
        for pid in targets:
            with contextlib.suppress(ProcessLookupError):  # Hydra kills the rest when the first ends
                os.kill(pid, number)


def terminate_when_stopped(targets):
    signal_each(targets, signal.SIGSTOP)
    wait_for(lambda: all(state_of(pid) == "T" for pid in targets), "the ranks to stop")
    signal_each(targets, signal.SIGTERM)


def terminate_all(job, process):
    """Does what a batch system does at the time limit."""
    targets = pids(job).values()
    terminate_when_stopped(targets)
    signal_each(targets, signal.SIGCONT)
    process.wait(PATIENCE)


@pytest.mark.parametrize(**on(ALL))
@pytest.mark.quick
def test_a_deadlock_ends_by_itself_and_shows_each_ranks_line(job, mpi):
    # The default grace keeps a slow MPI_Init on a loaded machine from ending the job.
    process = launch(job, mpi, "compass", timeout="2s", action="abort").wait(PATIENCE)
    assert process.status != 0
    wait_for(lambda: not process.members(), "the ranks to end")
    report = job.report()
    assert first(report) == ("deadlock", EVERYONE)
    assert report["findings"][0]["confidence"] == "certain"
    for rank, name in enumerate(["north", "east", "south", "west"]):
        assert (name, line_of(SOURCE, f"{name} waits")) in frames_of(report, rank)
    assert f"Rank 1 is in MPI_Ssend to rank 2 (tag 11, 4 bytes) at {at('east waits')}" in text_of(report)
    assert "MPI_Wait for MPI_Irecv from rank 0 (tag 13" in text_of(report)


HANGS = {
    "send_ring": ("deadlock", EVERYONE, "use MPI_Sendrecv"),
    "split_pair": ("deadlock", [1, 3], "from rank 3 (tag 0, 4 bytes) on a communicator of 2 ranks"),
    "wrong_tag": ("deadlock", [1, 2], "last send to rank 2 has another tag"),
    "crossed_collectives": ("deadlock", EVERYONE, "in the same order"),
    "wildcard_knot": ("deadlock", EVERYONE, "from any rank"),
    "shift": ("deadlock", EVERYONE, "Rank 2 is in MPI_Sendrecv from rank 1 (tag 1)"),
    "polling_ring": ("deadlock", EVERYONE, "MPI_Test for MPI_Recv_init from rank 2"),
    "half_done": ("deadlock", [0, 1], "MPI_Waitall for MPI_Irecv from rank 1"),
    "halo_with_wrong_tag": ("deadlock", [1, 2], "MPI_Waitall for MPI_Irecv from rank 1 (tag 1"),
    "two_tests": ("straggler", [2], "running, outside MPI"),
    "wildcard_way_out": ("straggler", [2], "running, outside MPI"),
    "waitany_way_out": ("straggler", [2], "running, outside MPI"),
    "halo": ("straggler", [2], "The other 3 ranks wait for it"),
    "compute": ("straggler", [2], "never reached MPI_Allreduce #13"),
    "slow_to_finalize": ("straggler", [3], "never reached MPI_Finalize"),
    "different_halves": ("straggler", [3], "asleep, outside MPI"),
    "finalize_after_wrong_tag": ("early-finalize", [1], "(tag 8, 4 bytes) at {sends}: another tag"),
    "skip_collective": ("early-finalize", [2], "MPI_Allreduce #2 at {reduces}"),
    "wrong_collective": ("collective-mismatch", [1], "rank 1 called MPI_Barrier at {odd}"),
    "wrong_root": ("collective-mismatch", [2], "root 2 where the others called MPI_Gather with root 3"),
}


@on_both
@pytest.mark.parametrize("case", HANGS)
def test_a_hang_names_exactly_its_culprits(job, mpi, case):
    finding, ranks, words = HANGS[case]
    report = hang(job, mpi, case)
    assert first(report) == (finding, ranks)
    assert words.format(sends=at("sends"), reduces=at("reduces"), odd=at("the odd one")) in text_of(report)
    effects = {"early-finalize"} if (mpi.name, case) == ("intel", "wrong_collective") else set()  # it completes there
    assert ids_of(report) - effects <= {finding, "straggler", "stall"}  # those two may have passed during start-up
    if case == "polling_ring":
        assert report["findings"][0]["confidence"] == "likely"


@on_both
def test_a_loop_that_probes_several_peers_is_no_deadlock_with_the_last(job, mpi):
    assert "deadlock" not in ids_of(hang(job, mpi, "two_probes"))


@on_both
def test_a_knot_that_cannot_be_narrowed_keeps_its_culprits(job, mpi):
    finding, ranks = first(hang(job, mpi, "two_fields"))
    assert finding == "deadlock" and {0, 1} <= set(ranks)


@on_both
def test_an_exit_from_the_programs_signal_handler_is_no_mpi_error(job, mpi):
    launch(job, mpi, "exit_in_handler", timeout="off").wait(PATIENCE)
    wait_for(lambda: job.report()["findings"], "the other ranks to be gone")
    assert job.records("mpi_exit")[0]["rank"] == 0
    assert "MPI's message" not in str(job.report()["findings"])


@on_both
def test_a_cycle_is_not_certain_while_another_thread_could_end_it(job, mpi):
    report = hang(job, mpi, "sleeping_thread")
    assert (first(report), report["findings"][0]["confidence"]) == (("deadlock", [0, 1]), "likely")
    assert f"Rank 0 has another thread, in send_later at {at('naps')}" in text_of(report)


def lookalike(job, mpi, case):
    return diagnose(job, mpi, 4, mpi.build("mpi/lookalikes.c"), case)


@on_both
def test_probes_of_neighbouring_communicators_and_peers_are_told_apart(job, mpi):
    assert "deadlock" not in ids_of(lookalike(job, mpi, "twin_probes"))


@on_both
def test_a_main_thread_in_a_timed_wait_is_not_taken_to_have_joined(job, mpi):
    findings = lookalike(job, mpi, "timed_wait")["findings"]
    assert findings and "certain" not in [finding["confidence"] for finding in findings if finding["id"] == "deadlock"]


@on_both
def test_a_rank_that_stays_in_the_function_that_others_call_from_gets_its_own_branch(job, mpi):
    lookalike(job, mpi, "same_function")
    line = line_of("mpi/lookalikes.c", "/* spins */")
    assert re.search(rf"lookalikes.c:{line}  \(on this line\) +1 rank +2\n", job.hangtrap("report").stdout)


@on_both
@pytest.mark.quick
def test_a_straggler_that_blocks_on_a_file_has_it_named(job, mpi):
    os.mkfifo(job.directory / "pipe")
    report = hang(job, mpi, "read_pipe")
    assert first(report) == ("straggler", [1])
    assert "never reached MPI_Ibarrier #2" in text_of(report)
    assert f"blocked in read on {job.directory / 'pipe'}" in text_of(report)


@on_both
def test_a_rank_that_is_only_slow_is_no_deadlock(job, mpi):
    process = launch(job, mpi, "slow_ring")
    wait_until_hung(job, 4)
    (job.directory / "go").touch()
    assert process.wait(PATIENCE).status == 0
    findings = job.report()["findings"]
    assert ("straggler", [2]) in [(finding["id"], finding["ranks"]) for finding in findings]
    assert {finding["id"] for finding in findings} <= {"straggler", "stall"}


@on_both
@pytest.mark.parametrize(
    ("case", "advice"), [("unreceived_buffer", "buffered send"), ("unstarted_epoch", "MPI_Win_start")]
)
def test_a_call_that_does_not_say_for_whom_it_waits_is_shown_to_hold_up_the_others(job, mpi, case, advice):
    report = hang(job, mpi, case)
    assert ids_of(report) == {"stall"}
    assert re.search(f"Rank 1 waited in .* from {case} .*\n.*The other 3 ranks wait for it", text_of(report))
    assert re.search(f"check that every .*{advice}", text_of(report))


@on_both
def test_a_stall_that_ends_just_before_a_crash_is_not_its_cause(job, mpi):
    process = launch(job, mpi, "crash_on_late_message", timeout="2s")
    wait_for(lambda: any(stall["call"] == "MPI_Recv" for stall in job.records("stall")), "the stall", PATIENCE)
    (job.directory / "go").touch()
    assert process.wait(PATIENCE).status != 0
    report = job.report()
    assert first(report) == ("fault", [1])
    assert all(finding["recovered"] for finding in report["findings"][1:])


@on_both
def test_a_killed_rank_is_named_only_if_a_neighbour_outlived_it(job, mpi):
    process = launch(job, mpi, "kill_self", timeout="off")
    pids(job)
    (job.directory / "go").touch()
    process.wait(PATIENCE)
    wait_for(lambda: not process.members(), "the ranks to end")
    report = job.report()
    if any(record["process"]["status"] == "dead" for record in job.records("neighbour")):
        assert first(report) == ("dead-rank", [2])
    else:
        assert mpi.hydra
        assert first(report) == ("missing-ranks", [])
    assert len(report["findings"]) == 1


@on_both
def test_a_working_job_that_is_terminated_has_no_culprit(job, mpi):
    process = launch(job, mpi, "keep_working", timeout="off")
    terminate_all(job, process)
    assert job.records("signal")
    assert job.report()["findings"] == []


@on_both
@pytest.mark.parametrize(("case", "expected"), [("compass", ("deadlock", EVERYONE)), ("compute", ("straggler", [2]))])
def test_a_hung_job_killed_at_its_time_limit_is_still_diagnosed(job, mpi, case, expected):
    began = time.monotonic()
    process = launch(job, mpi, case, timeout="1h")
    time.sleep(2 + (time.monotonic() - began))  # long enough to be most of its life
    terminate_all(job, process)
    assert not job.records("stall")
    report = job.report()
    assert first(report) == expected
    assert report["findings"][0]["confidence"] != "certain"


@pytest.mark.parametrize(("case", "expected"), [("compass", [("missing-ranks", [2])]), ("keep_working", [])])
def test_a_rank_killed_before_it_logs_is_named_only_if_others_had_long_waited_for_it(job, case, expected):
    began = time.monotonic()
    process = launch(job, MPICH, case, timeout="1h")
    time.sleep(2 + (time.monotonic() - began))  # long enough to be most of its life
    ranks = pids(job)
    terminate_when_stopped(ranks.values())
    signal_each([ranks[0], ranks[1], ranks[3]], signal.SIGCONT)
    process.wait(PATIENCE)  # Hydra kills rank 2, which is still stopped
    assert {record["rank"] for record in job.records("snapshot")} == {0, 1, 3}
    assert [(finding["id"], finding["ranks"]) for finding in job.report()["findings"]] == expected


def test_a_rank_that_is_slow_to_take_sigterm_logs_before_the_others_end(job):
    process = launch(job, MPICH, "compass", timeout="1h")
    late, *others = targets = pids(job).values()
    terminate_when_stopped(targets)
    signal_each(others, signal.SIGCONT)
    job.wait_for_records("exit", 1)
    time.sleep(0.2)
    signal_each([late], signal.SIGCONT)
    process.wait(PATIENCE)
    assert {record["rank"] for record in job.records("snapshot")} == set(EVERYONE)


@on_both
def test_a_stopped_rank_is_named_with_the_way_to_resume_it(job, mpi):
    report = hang(job, mpi, "stop_self", answers=3)
    assert first(report) == ("stopped-rank", [1])
    (pid,) = [record["pid"] for record in job.records("start") if record["rank"] == 1]
    assert f"kill -CONT {pid}" in text_of(report)
    assert "missing-ranks" not in ids_of(report)


def with_rank_2_unwatched(mpi, case):
    script = 'case ${PMI_RANK:-$OMPI_COMM_WORLD_RANK} in 2) unset LD_PRELOAD; esac; exec "$@"'
    return ["sh", "-c", script, "sh", mpi.build(SOURCE), case]


@on_both
def test_a_rank_with_no_log_is_unknown_rather_than_dead(job, mpi):
    report = diagnose(job, mpi, 4, *with_rank_2_unwatched(mpi, "compute"), answers=3)
    assert first(report) == ("missing-ranks", [2])
    assert "dead-rank" not in ids_of(report)


@on_both
def test_a_rank_whose_malloc_is_stuck_before_its_first_call_is_named_and_the_job_ends(job, mpi):
    argv, one_arena = mpi.command(2, mpi.build("mpi/stuck_malloc.c")), {"MALLOC_ARENA_MAX": 1}
    plain = job.start(*argv, shim=False, env=one_arena)
    settings = {**ABORT_SOON, "timeout": "7s"}  # if it gets as far as the node table, it counts as silent after 5
    assert job.run(*argv, env=one_arena, limit=PATIENCE, **settings).status != 0
    assert first(job.report())[1] == [1]
    assert plain.status is None


@on_both
def test_a_rank_with_no_log_is_no_finding_in_a_healthy_job(job, mpi):
    assert job.run(*mpi.command(4, *with_rank_2_unwatched(mpi, "healthy")), limit=PATIENCE).status == 0
    assert len(job.records("mpi_finalize")) == 3
    assert job.report()["findings"] == []


@on_both
def test_a_rank_that_exits_without_finalizing_is_named(job, mpi):
    process = launch(job, mpi, "exit_early", timeout="off").wait(PATIENCE)
    wait_for(lambda: not process.members(), "the ranks to end")
    report = job.report()
    assert first(report) == ("early-finalize", [2])
    assert "status 3" in text_of(report)
    assert at("exits") in text_of(report)


# MVAPICH 4.1 crashes in its error handler and leaves the other ranks running, without the shim too.
@pytest.mark.parametrize(**on([mpi for mpi in BOTH if mpi.name != "mvapich"]))
def test_a_job_that_mpi_ends_for_an_error_gets_a_finding_at_once(job, mpi):
    process = job.start(COMMAND, "run", "--", *mpi.command(4, mpi.build(SOURCE), "no_such_peer"), shim=False)
    pids(job)
    (job.directory / "go").touch()
    assert process.wait(PATIENCE).status != 0
    last = process.stderr.split("\njob ")[-1]
    assert "running" not in last.splitlines()[0]
    assert re.search(f"rank 2 on .* got MPI_ERR_RANK from MPI_Send in .* at {at('sends')}", last)


@on_both
@pytest.mark.quick
def test_mpi_abort_is_the_fault_and_those_killed_after_it_are_not(job, mpi):
    command = mpi.command(4, mpi.build(SOURCE), "give_up")
    assert job.run(*command, limit=PATIENCE).status == 42
    report = job.report()
    assert [(finding["id"], finding["ranks"]) for finding in report["findings"]] == [("fault", [3])]
    assert f"MPI_Abort with code 42 in give_up at {at('aborts')}" in text_of(report)


@pytest.mark.parametrize(**on([mpi for mpi in ALL if mpi.name in ("openmpi-ucx", "mpich")]))
def test_a_receive_into_unreadable_memory_is_a_fault_under_ucx(job, mpi):
    command = mpi.command(4, mpi.build(SOURCE), "bad_buffer")
    through_libc = {"UCX_BUILTIN_MEMCPY_MIN": "inf"}  # on Intel processors UCX would copy inline
    options = {"env": {"UCX_TLS": "posix,self", "MPIR_CVAR_NOLOCAL": 1} | through_libc, "limit": PATIENCE}
    plain = job.run(*command, shim=False, **options)
    watched = job.run(*command, **options)
    assert "Caught signal 11" in plain.stderr and "Caught signal 11" in watched.stderr
    assert watched.status == plain.status != 0

    report = job.report()
    assert first(report) == ("fault", [1])
    frames = frames_of(report, 1)
    names = [name or "" for name, _ in frames]
    assert "memcpy" in names[0] or "memmove" in names[0]
    assert "ucp_worker_progress" in names
    assert ("bad_buffer", line_of(SOURCE, "/* faults */")) in frames
