"""Jobs that torchrun starts: real ones on gloo, and its variables alone where PyTorch adds nothing."""

import json
import shutil
import sys

import pytest
from cluster import Cluster, lone_rank
from harness import COMMAND, LOOPBACK_ONLY, MPICH, PROGRAMS, line_of, verdicts, wait_for
from slurm import Slurm

SOURCE = "python/ddp.py"
PATIENCE = 300  # PyTorch takes long to load


@pytest.fixture
def torchrun():
    if not shutil.which("torchrun"):
        pytest.skip("PyTorch is not installed; tools/bootstrap ci installs it")
    return ["torchrun", "--redirects", 1, "--tee", 1]  # Debian's does not start without these


def assert_names_the_dataset(report):
    assert verdicts(report) == [("idle", [1])] and report["size"] == 2
    location = report["findings"][0]["location"]
    assert (location["function"], location["line"]) == ("fetch_sample", line_of(SOURCE, "stuck here"))


def dump_once_asleep(job):
    def dumped():
        report = json.loads(job.hangtrap("dump", "--format", "json").stdout)
        return [found for found, _ in verdicts(report)] == ["idle"] and report

    return wait_for(dumped, "a finding", 90)


def test_a_rank_whose_loader_is_stuck_is_named_by_a_dump_and_at_sigterm(job, torchrun):
    command = [COMMAND, "run", "--", *torchrun, "--nproc_per_node", 2, PROGRAMS / SOURCE, 1]
    process = job.start(*LOOPBACK_ONLY, *command, shim=False, env={"GLOO_SOCKET_IFNAME": "lo"})
    process.wait_for_output("stuck", PATIENCE)
    assert_names_the_dataset(dump_once_asleep(job))

    process.popen.terminate()
    shown = process.wait(90).stderr
    screen = "\n".join(shown[shown.index("\njob ") :].splitlines()[:24])
    assert "rank 1 on" in screen and "fetch_sample" in screen and f"ddp.py:{line_of(SOURCE, 'stuck here')}" in screen
    assert_names_the_dataset(job.report())
    assert sorted(start["rank"] for start in job.records("start") if start.get("forked")) == [0, 1]


def test_under_srun_the_hosts_share_one_job_and_the_agents_are_no_ranks(job, torchrun):
    slurm = Slurm(Cluster(job, 2))
    agent = " ".join(map(str, torchrun)) + " --nnodes 2 --node_rank $SLURM_PROCID --master_addr node1"
    command = ["srun", "--mpi=none", "-N2", "-n2", "sh", "-c", f"exec {agent} {PROGRAMS / SOURCE} 0"]
    process = slurm.start(*command, shim=True, env={"GLOO_SOCKET_IFNAME": "eth0", "PYTHONUNBUFFERED": 1})
    process.wait_for_output("stuck", PATIENCE)

    report = dump_once_asleep(job)
    assert_names_the_dataset(report)
    assert [path.name for path in job.logs.iterdir()] == ["1-torchrun-node1-29500"] and report["hosts"] == 2
    assert [(start["launcher"], start["rank"]) for start in job.records("start")] == [("torchrun", 0), ("torchrun", 1)]


def as_worker(rank, **more):
    outer = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 0, "SLURM_PROCID": 0, "SLURM_NTASKS": 1}
    run = {"TORCHELASTIC_RUN_ID": "none", "MASTER_ADDR": "n1", "MASTER_PORT": 29500, "TORCHELASTIC_RESTART_COUNT": 0}
    return outer | run | {"RANK": rank, "WORLD_SIZE": 2} | more


@pytest.mark.quick
def test_a_restart_is_a_new_run_whether_or_not_this_host_counts_it(job):
    errors = job.directory / "attempt_1/0/error.json"
    for count, anew in [(0, False), (1, True), (1, True)]:
        if anew:
            shutil.rmtree(errors.parent.parent, ignore_errors=True)
            errors.parent.mkdir(parents=True)
        for rank in range(2):
            variables = as_worker(rank, TORCHELASTIC_RESTART_COUNT=count, TORCHELASTIC_ERROR_FILE=errors)
            assert job.run(lone_rank(), env=variables).status == 0

    name = "7-torchrun-n1-29500"
    assert sorted(path.name for path in job.logs.iterdir()) == [name, f"{name}.2", f"{name}.3"]
    assert [start["rank"] for start in job.records("start")] == [0, 1] * 3


@pytest.mark.quick
def test_a_program_that_a_rank_starts_is_its_child(job):
    script = "import ctypes, os, sys; ctypes.CDLL(sys.argv[1]).ucp_worker_progress(None); os.system(sys.argv[2])"
    library = next(lone_rank().parent.parent.glob("*/liblone_ucx.so"))
    assert job.run(sys.executable, "-c", script, library, f"{lone_rank()}; :", env=as_worker(1)).status == 0

    assert [(start["rank"], start.get("forked")) for start in job.records("start")] == [(1, None), (1, True)]


def test_workers_that_each_start_an_mpi_of_their_own_keep_their_ranks(job):
    for rank in range(2):
        assert job.run(MPICH.build("mpi/naps.c"), env=as_worker(rank)).status == 0

    assert [end["rank"] for end in job.records("exit")] == [0, 1]
    assert verdicts(job.report()) == []
