"""One job on several hosts, started by real launchers. The hosts' clocks disagree."""

import re
import shutil
import time

import pytest
from cluster import SYSTEM_PATH, Cluster, lone_rank
from harness import COMMAND, LIBRARY, PROGRAMS, ROOT, faketime_library, frames_of, line_of, verdicts, wait_for
from mpi_support import BOTH
from puppets import puppet
from rdma import VM_SETTINGS

ABORT = {"timeout": "3s", "action": "abort", "grace": "1s", "heartbeat": "500ms"}
LAST_BARRIER = ("main", line_of("hosts.c", "the last barrier"))


@pytest.fixture(params=BOTH, ids=lambda mpi: mpi.name)
def mpi(request):
    return request.param


@pytest.fixture
def cluster(job):
    return Cluster(job, 2)


def lasting(report):
    """Leaves out what the job got over: Intel MPI's MPI_Init can outlast these short timeouts."""
    return verdicts({"findings": [finding for finding in report["findings"] if not finding["recovered"]]})


def launch(cluster, mpi, *arguments, options=(), env=None, **settings):
    """Starts hosts.c from the login node, under `hangtrap run`."""
    command = [COMMAND, "run", "--", *cluster.launcher(mpi), *options, mpi.build("hosts.c"), *arguments]
    return cluster.job.start(*cluster.on("login", *command), shim=False, env=env, **settings)


def from_login(cluster, *arguments):
    return cluster.job.run(*cluster.on("login", COMMAND, *arguments), shim=False)


def assert_one_job_on_all_hosts(cluster):
    (directory,) = cluster.job.logs.iterdir()
    assert sorted(path.stem for path in directory.glob("*.jsonl")) == cluster.hosts


def ranks_with_stacks(report):
    return sorted({rank for group in report["groups"] for rank in group["ranks"]})


def test_the_bare_library_finds_a_straggler_on_another_host_and_abort_ends_all(job, mpi):
    cluster = Cluster(job, 3)
    names = ["LD_PRELOAD", *(f"HANGTRAP_{name.upper()}" for name in ABORT)]
    exports = [] if mpi.hydra else [word for name in names for word in ("-x", name)]
    command = [*cluster.launcher(mpi, 1), *exports, mpi.build("hosts.c"), "lag", 2]
    launcher = job.run(*cluster.on("login", *command), **ABORT)

    assert launcher.status != 0
    cluster.wait_until_gone("hosts")
    assert_one_job_on_all_hosts(cluster)
    report = job.report()
    assert verdicts(report)[0] == ("straggler", [2])
    assert "node3" in report["findings"][0]["summary"]
    assert "lag_behind" in dict(frames_of(report, 2))
    assert LAST_BARRIER in frames_of(report, 0) and LAST_BARRIER in frames_of(report, 1)


def test_two_runs_on_the_same_hosts_never_share_a_log(job, cluster, mpi):
    for _ in range(2):
        assert launch(cluster, mpi, "healthy", job="same").wait().status == 0

    assert sorted(str(path.relative_to(job.logs)) for path in job.logs.glob("*/*.jsonl")) == [
        f"{name}/{host}.jsonl" for name in ("same.2", "same") for host in cluster.hosts
    ]
    for host in cluster.hosts:
        assert not list(cluster.path(host, "/dev/shm").glob("*hangtrap*"))


def test_wall_clocks_that_are_hours_apart_change_nothing(job, cluster, mpi):
    faketime = faketime_library()
    for host, offset in zip(cluster.hosts, ("+5h", "-3h")):
        cluster.path(host, "/run/offset").write_text(offset + "\n")
    clock = {"FAKETIME_TIMESTAMP_FILE": "/run/offset", "FAKETIME_DONT_FAKE_MONOTONIC": 1, "NO_FAKE_STAT": 1}
    skew = ["env", *(f"{name}={value}" for name, value in clock.items()), f"LD_PRELOAD={faketime}:{LIBRARY}"]
    run = launch(cluster, mpi, "lag", 3, options=skew, **ABORT).wait()

    starts = {record["rank"]: record for record in job.records("start")}
    assert starts[0]["t"] - starts[3]["t"] == pytest.approx(8 * 3600, abs=120)
    assert starts[3]["mono"] - starts[0]["mono"] == pytest.approx(100_000, abs=120)
    cluster.wait_until_gone("hosts")
    report = job.report()
    assert lasting(report) == [("straggler", [3])]
    assert ranks_with_stacks(report) == [0, 1, 2, 3]
    assert "lag_behind" in run.stderr


def test_ranks_that_work_on_another_host_hold_back_the_abort(job, cluster, mpi):
    run = launch(cluster, mpi, "pair", **ABORT).wait_for_output("running", 60)
    job.wait_for_records("stall", 2)
    time.sleep(8)  # twice the timeout and the grace
    assert run.status is None and not job.records("action")

    (job.directory / "stop").touch()
    assert run.wait().status == 0
    assert "Recovered" in run.stderr and "ranks 0-1 on node1" in run.stderr


def test_the_abort_comes_once_the_other_host_stops_working(job, cluster, mpi):
    run = launch(cluster, mpi, "pair", "hang", **ABORT).wait_for_output("running", 60)
    job.wait_for_records("stall", 2)
    wait_for(lambda: list(job.logs.glob("*/busy")), "word that node2 works")
    (job.directory / "stop").touch()

    assert run.wait().status != 0
    cluster.wait_until_gone("hosts")
    assert verdicts(job.report())[0] == ("deadlock", [2, 3])


def test_a_host_that_vanishes_is_named_and_the_rest_abort(job, cluster, mpi):
    launch(cluster, mpi, "loop", **ABORT).wait_for_output("running", 60)
    wait_for(lambda: len(list(job.logs.glob("*/*.state"))) == 2, "both heartbeats")
    cluster.freeze("node2")

    cluster.wait_until_gone("hosts", "node1")
    report = job.report()
    assert verdicts(report)[0] == ("missing-ranks", [2, 3])
    assert "node2" in report["findings"][0]["summary"]


def test_a_cut_link_gives_stacks_from_both_sides_and_blames_no_rank(job, cluster, mpi):
    launch(cluster, mpi, "loop", **ABORT).wait_for_output("all are looping", 60)
    cluster.cut("node2")

    cluster.wait_until_gone("hosts")
    report = job.report()
    assert lasting(report) == [("stall", [0, 1, 2, 3])]
    assert all({"loop", "MPI_Allreduce"} <= set(dict(frames_of(report, rank))) for rank in range(4))


def test_status_and_dump_from_the_login_node_leave_the_job_running(job, cluster, mpi):
    run = launch(cluster, mpi, "pair", timeout="1h", heartbeat="300ms").wait_for_output("running", 60)
    wait_for(lambda: "MPI_Barrier" in from_login(cluster, "status").stdout, "the waiting ranks to show")
    wait_for(lambda: "MPI_Sendrecv" in from_login(cluster, "status").stdout, "the working ranks to show")
    dump = from_login(cluster, "dump")

    assert "talk" in dump.stdout and "MPI_Barrier" in dump.stdout
    assert {record["rank"] for record in job.records("snapshot")} == {0, 1, 2, 3}
    (job.directory / "stop").touch()
    assert run.wait().status == 0
    assert verdicts(job.report()) == []


def run_on_nfs(job, script, version, program):
    if not all(shutil.which(name, path=SYSTEM_PATH) for name in ("rpc.nfsd", "qemu-system-x86_64")):
        pytest.skip("QEMU or the NFS server is not installed; tools/bootstrap ci installs them")
    settings = VM_SETTINGS | {"RXE_VM_TIMEOUT": 600}
    argv = (ROOT / "test/rxe-vm", PROGRAMS / script, version, LIBRARY, program)
    return job.run(*argv, shim=False, env=settings, limit=1200)


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.xdist_group("nfs")
def test_processes_end_on_time_when_the_nfs_server_stops_under_them(job, version):
    guest = run_on_nfs(job, "nfs-outage", version, puppet("stalls.c"))
    assert re.findall(r"(?m)^\w+: \w+$", guest.stdout) == ["terminated: 143", "stalled: 124", "healthy: 0", "last: 0"]


@pytest.mark.parametrize("version", [3, 4])
@pytest.mark.xdist_group("nfs")
def test_a_host_whose_nfs_client_caches_absent_files_still_hears_of_the_stall(job, version):
    guest = run_on_nfs(job, "nfs-hosts", version, lone_rank())
    assert "rank 0: 124" in guest.stdout and "rank 1: 124" in guest.stdout
    report = job.report()
    assert verdicts(report) == [("stall", [0])]
    assert "idle_outside" in dict(frames_of(report, 1))
