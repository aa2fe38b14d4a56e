"""Real NCCL with two ranks on one GPU, from C with MPI and from PyTorch with torchrun."""

import cuda_support as cuda
import pytest
from harness import OPEN_MPI
from nccl_support import SHARED_GPU, check_report, expected, real_flags, torchrun

ABORT = {"env": SHARED_GPU, "timeout_sync": "6s", "action": "abort", "grace": "1s", "limit": 120}
SCRIPT = "nccl_torch.py"


def in_c(mode):
    return OPEN_MPI.command(2, OPEN_MPI.build("nccl_cases.c", *real_flags()), mode)


@pytest.mark.parametrize("mode", ["late", "kind", "bytes", "sends", "cycle", "order", "unjoined", "watched"])
def test_a_hang_in_c_is_explained(job, mode):
    assert job.run(*in_c(mode), timeout_nccl="12s", **ABORT).status != 0
    check_report(job, *expected(mode, 2))


def test_a_healthy_run_in_c_has_no_finding(job):
    assert job.run(*in_c("healthy"), env=SHARED_GPU).status == 0
    assert job.report()["findings"] == []
    assert cuda.counts(job)["ncclAllReduce"] == [46, 0]


@pytest.mark.parametrize("mode", ["late", "kind", "bytes", "sends"])
def test_a_hang_in_pytorch_is_explained(job, mode):
    assert job.run(*torchrun(2, mode), **ABORT).status != 0
    finding, ranks, phrases = expected(mode, 2, SCRIPT)
    if job.records("python_exception"):  # over sockets NCCL may notice the size, and then no rank waits for long
        assert mode == "bytes"
        check_report(job, finding, ranks, phrases[:-1], followed_by=("fault", "early-finalize"))
    else:
        check_report(job, finding, ranks, phrases)
    assert [start["launcher"] for start in job.records("start")] == ["torchrun"] * 2


@pytest.mark.parametrize("handling", [1, 3], ids=["aborts-the-communicator-first", "aborts"])
def test_a_job_that_pytorchs_watchdog_ended_is_explained_as_well(job, handling):
    settings = {"TORCH_NCCL_ASYNC_ERROR_HANDLING": handling, "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": 500}
    process = job.run(*torchrun(2, "timeout"), env=SHARED_GPU | settings, timeout="10m", limit=120)
    assert process.status != 0 and "Watchdog caught collective operation timeout" in process.stderr
    check_report(job, *expected("timeout", 2, SCRIPT))


@pytest.mark.parametrize("mode", ["ddp", "graph", "profile"])
def test_healthy_pytorch_gives_the_same_result_and_no_finding(job, mode):
    runs = [job.start(*torchrun(2, mode), env=SHARED_GPU, shim=shim) for shim in (False, True)]
    plain, watched = ([line for line in run.wait(120).stdout.splitlines() if "result" in line] for run in runs)
    assert [run.status for run in runs] == [0, 0]
    assert watched == plain and float(plain[0].split()[-1]) > 0
    assert job.report()["findings"] == []
    assert cuda.counts(job)["ncclAllReduce"][0] >= 6
