"""`hangtrap run` proves a deadlock whatever the timeout, and leaves alone a job that is only slow."""

import collections
import json
import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from cluster import Cluster
from correct_programs import generate_correct
from harness import COMMAND, MPICH, OPEN_MPI, Job, build_library, line_of, linked_to, wait_for
from mpi_generator import generate
from mpi_support import BOTH, PATIENCE, first, text_of

SOURCE = "mpi/near_deadlock.c"
SEEDS = range(int(os.environ.get("FIRST_SEED", 0)), int(os.environ.get("END_SEED", 8)))
AT_ONCE = int(os.environ.get("AT_ONCE", 8))
FAULTS = ["cycle", "leave", "mismatch", "wrong_tag", "cycle"]
SOON = {"heartbeat": "500ms", "grace": "500ms"}
LONG_ENOUGH = 8  # seconds of waiting; with that heartbeat a proof takes about four


def idle():
    """Its name makes it a part of the MPI, rather than a callback of the program's."""
    return ["-Wl,--no-as-needed", *linked_to(build_library("mpi/idle.c", "libmpi_idle.so"))]


def run(job, mpi, ranks, *argv, options=("--abort",), **settings):
    command = [COMMAND, "run", "--timeout", "1h", *options, "--", *mpi.command(ranks, *argv)]
    return job.start(*command, shim=False, **settings)


def near_deadlock(job, mpi, how, **options):
    return run(job, mpi, 3, mpi.build(SOURCE, *idle()), how, **options)


def has_waited(job, rank, seconds):
    lines = [json.loads(line) for path in job.logs.glob("*/*.state") for line in path.read_text().splitlines()[1:]]
    return any(line["rank"] == rank and line.get("inside") and line["seconds"] >= seconds for line in lines)


def test_a_deadlock_is_ended_at_the_default_settings_although_another_rank_is_free(job):
    assert near_deadlock(job, MPICH, "deadlock").wait(PATIENCE).status != 0
    assert job.records("action")
    report = job.report()
    assert (first(report), report["findings"][0]["confidence"]) == (("deadlock", [0, 1]), "certain")
    assert "Proof: " in text_of(report)
    assert f"near_deadlock.c:{line_of(SOURCE, 'waits for rank 0')}" in text_of(report)


def test_without_abort_it_is_reported_at_once_and_the_job_left_alone(job):
    process = near_deadlock(job, OPEN_MPI, "deadlock", options=(), **SOON)
    wait_for(lambda: "Cause (certain): ranks 0-1" in process.stderr, "the report", PATIENCE)
    assert "deadlocked for" in job.hangtrap("status").stdout
    assert process.status is None and not job.records("action")


def test_a_deadlock_between_hosts_is_proved_although_a_wait_is_too_long_for_the_heartbeat(job):
    cluster = Cluster(job, 3)
    (job.directory / "go").touch()
    command = [*cluster.launcher(OPEN_MPI, 1), OPEN_MPI.build(SOURCE, *idle()), "crowd"]
    argv = cluster.on("login", COMMAND, "run", "--timeout", "1h", "--abort", "--", *command)
    assert job.run(*argv, shim=False, limit=PATIENCE, **SOON).status != 0
    report = job.report()
    assert (first(report), report["findings"][0]["confidence"]) == (("deadlock", [0, 1]), "certain")


def test_a_wait_for_a_rank_that_died_is_proved_if_the_launcher_lets_the_job_live(job):
    process = run(job, OPEN_MPI, 3, "--enable-recovery", OPEN_MPI.build(SOURCE, *idle()), "death", **SOON)
    process.wait(PATIENCE)
    assert any(stall.get("proved") for stall in job.records("stall"))
    report = job.report()
    assert (first(report), report["findings"][0]["confidence"]) == (("dead-rank", [0]), "certain")


@pytest.mark.parametrize("how", ["serial", "loop", "thread", "callback"])
def test_a_job_that_will_go_on_is_left_alone(job, how):
    process = near_deadlock(job, OPEN_MPI, how, **SOON)
    wait_for(lambda: has_waited(job, 1, LONG_ENOUGH) or process.status is not None, "a long wait", PATIENCE)
    (job.directory / "go").touch()
    assert process.wait(PATIENCE).status == 0
    assert not job.records("stall") and job.report()["findings"] == []
    assert bool(job.records("snapshot")) == (how in ("thread", "callback")), "only stacks tell whose code runs"


def test_the_proof_can_be_turned_off(job):
    process = near_deadlock(job, OPEN_MPI, "deadlock", proof="off", **SOON)
    wait_for(lambda: has_waited(job, 1, LONG_ENOUGH) or process.status is not None, "a long wait", PATIENCE)
    assert process.status is None and not job.records("snapshot")


def outcome_of(directory, seed, libraries):
    correct, number = seed % 2, seed // 2
    program = generate_correct(number, nap=LONG_ENOUGH) if correct else generate(number, FAULTS, loops=False)
    mpi = BOTH[number % len(BOTH)]
    directory.mkdir()
    (directory / "program.c").write_text(program.source)
    subprocess.run([mpi.tool("mpicc"), "-g", "program.c", *libraries, "-o", "program"], cwd=directory, check=True)
    job = Job(directory)
    process = run(job, mpi, program.size, "./program", **SOON)
    try:
        status = process.popen.wait(PATIENCE / 2)
    except subprocess.TimeoutExpired:
        status = None
    process.kill()
    if correct:
        return "correct" if status == 0 and not job.records("snapshot") else "DISTURBED"
    if not any(stall.get("proved") for stall in job.records("stall")):
        return "NOT PROVED" if status is None else "ended by itself"
    found = job.report()["findings"][0]
    named = (found["id"], found["ranks"], found["confidence"]) == (program.finding, program.ranks, "certain")
    return "proved" if named else "MISNAMED"


def test_generated_programs_get_a_proof_only_if_they_block_for_good(tmp_path):
    libraries = idle()
    with ThreadPoolExecutor(AT_ONCE) as pool:
        outcomes = dict(zip(SEEDS, pool.map(lambda seed: outcome_of(tmp_path / str(seed), seed, libraries), SEEDS)))
    count = collections.Counter(outcomes.values())
    print(dict(count), {seed: outcome for seed, outcome in outcomes.items() if outcome.isupper()})
    assert not count["DISTURBED"]
    assert count["proved"] >= 0.95 * (count["proved"] + count["NOT PROVED"] + count["MISNAMED"]) > 0
