"""Worlds that MPI_Comm_spawn makes are one job, and each numbers its own ranks."""

import dataclasses
import subprocess
import time

import pytest
from cluster import Cluster
from harness import COMMAND, INTEL_MPI, LOOPBACK_ONLY, MPICH_5, OPEN_MPI, OPEN_MPI_5, conda_prefix, line_of, wait_for
from made_logs import MadeJob, call
from mpi_support import on, open_stalls

SOURCE = "mpi/spawn.c"
QUIET = {"OMPI_MCA_mpi_yield_when_idle": 1, "FI_PROVIDER": "tcp", "FI_TCP_IFACE": "lo"}
QUIET |= {"OMPI_MCA_btl_tcp_if_include": "lo", "I_MPI_SPAWN": "on"}
PATIENCE = 30


def over_tcp(mpi):
    """Open MPI's shared memory does not reach from one world to another."""
    options = tuple("self,tcp" if word.startswith("self,") else word for word in mpi.options)
    return dataclasses.replace(mpi, options=options)


SPAWNERS = [MPICH_5, over_tcp(OPEN_MPI), over_tcp(OPEN_MPI_5)]  # Debian's MPICH cannot spawn


def named(report):
    """Returns the causes that a report names, as (id, world, ranks)."""
    findings = [f for f in report["findings"] if f["id"] != "stall" and not f["recovered"]]
    return [(finding["id"], finding["world"], finding["ranks"]) for finding in findings]


def report_naming(job, waits, *causes):
    """Returns the first report, once `waits` ranks stall past start-up, that names just these causes."""

    def settled():
        assert job.processes[launcher].status is None, job.processes[launcher].stderr
        if sum(stall["call"] in ("MPI_Recv", "MPI_Barrier") for stall in open_stalls(job.records())) < waits:
            return None
        time.sleep(0.5)
        report = job.report()
        assert "worlds" in report, report["summary"]
        return sorted(named(report)) == sorted(causes) and report

    launcher = len(job.processes) - 1
    return wait_for(settled, causes, PATIENCE)


@pytest.mark.parametrize(**on([*SPAWNERS, INTEL_MPI]))
def test_waits_in_two_worlds_form_no_cycle(job, mpi):
    program = mpi.build(SOURCE)
    process = job.start(*mpi.command(2, program, "slow1", "slow0"), env=QUIET, timeout="1s")

    report = report_naming(job, 2, ("straggler", 0, [1]), ("straggler", 1, [0]))
    assert len(list(job.logs.iterdir())) == 1
    held = [g for g in report["groups"] if any(frame["function"] == "await_release" for frame in g["frames"])]
    assert sorted((group["world"], group["ranks"]) for group in held) == [(0, [1]), (1, [0])]
    assert "4 ranks in 2 worlds" in report["summary"]

    (job.directory / "release").touch()
    assert process.wait(PATIENCE).status == 0
    assert all(f["recovered"] and f["id"] in ("stall", "straggler") for f in job.report()["findings"])


@pytest.mark.parametrize(**on(SPAWNERS))
def test_a_deadlock_after_repeated_and_nested_spawns_is_named_with_its_world(job, mpi):
    command = mpi.command(1, mpi.build(SOURCE), "repeat", "multiple", "deadlock")[len(mpi.enter) :]
    process = job.start(*mpi.enter, COMMAND, "run", "--timeout", "1s", "--", *command, shim=False, env=QUIET)

    report = report_naming(job, 5, ("deadlock", 3, [0, 1]))
    assert [(world["world"], world["size"]) for world in report["worlds"]] == [(0, 1), (1, 1), (2, 2), (3, 2)]
    assert report["findings"][0]["id"] == "deadlock"
    shown = {form: job.hangtrap("report", "--format", form).stdout for form in ("text", "dot", "html")}
    for text in [*shown.values(), job.hangtrap("status").stdout, job.hangtrap("dump").stdout]:
        assert "orld 3 (spawned: spawn)" in text and "orld 2 (spawned: spawn)" in text
    subprocess.run(["dot", "-Tsvg"], input=shown["dot"], text=True, check=True, capture_output=True)

    process.popen.terminate()
    assert process.wait(PATIENCE).stderr.count(": 6 ranks in 4 worlds") == 1


@pytest.mark.parametrize(**on(SPAWNERS))
def test_a_parent_with_no_launcher_waits_for_a_busy_child(job, mpi):
    options = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_rmaps_base_oversubscribe": 1}
    options |= {"PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe"}
    options |= {"PRTE_ALLOW_RUN_AS_ROOT": 1, "PRTE_ALLOW_RUN_AS_ROOT_CONFIRM": 1}
    options |= {"PATH": f"{conda_prefix(mpi.conda)}/bin:/usr/bin:/usr/sbin"} if mpi.conda else {}
    job.start(*LOOPBACK_ONLY, mpi.build(SOURCE), "parent", "busy", env=QUIET | options, timeout="1s")

    report = report_naming(job, 2, ("straggler", 1, [1]))
    assert len(list(job.logs.iterdir())) == 1
    assert f"spawn.c:{line_of(SOURCE, 'held here')}" in report["findings"][0]["advice"][0]


def test_a_crash_in_one_world_explains_the_end_of_all(job):
    command = MPICH_5.command(1, MPICH_5.build(SOURCE), "parent", "crash")
    assert job.run(*command, env=QUIET, limit=PATIENCE).status != 0

    assert named(job.report()) == [("fault", 1, [1])]


def test_hydras_worlds_are_put_together_across_hosts(job):
    launcher = Cluster(job, 2)
    command = launcher.launcher(MPICH_5, per_host=1)
    job.start(*launcher.on("login", *command, MPICH_5.build(SOURCE), "slow1", "slow0", "deadlock"), timeout="1s")

    report = report_naming(job, 2, ("deadlock", 2, [0, 1]), ("straggler", 0, [1]), ("straggler", 1, [0]))
    assert [world["size"] for world in report["worlds"]] == [2, 2, 2] and report["hosts"] == 2


def test_worlds_that_cannot_be_told_apart_prove_nothing(job):
    made = MadeJob(job, ["a", "b"])
    for order, (rank, world) in enumerate([(0, 1), (0, 2), (1, 1), (1, 2)]):
        pid, at = 100 * (world + 1) + rank, 5 + order / 1000
        made.log(rank, at, "start", pid=pid, size=2, spawned={"local_rank": 0, "task": pid, "ticks": 500})
        calls = [call("MPI_Recv", "mpi", comm="1", tag=0, **{"from": 1 - rank})]
        made.log(rank, 70, "stall", pid=pid, tid=pid, round="r", call="MPI_Recv", calls=calls, seconds=60)
        thread = {"tid": pid, "main": True, "states": "RRR", "stalled": True, "calls": calls}
        made.log(rank, 71, "snapshot", pid=pid, round="r", reason="stall", interval=1, threads=[thread])

    report = job.report()
    assert named(report) == [("deadlock", 1, [0, 1]), ("deadlock", 2, [0, 1])]
    assert "certain" not in {finding["confidence"] for finding in report["findings"]}
    assert any("may be swapped" in note for note in report["notes"])
