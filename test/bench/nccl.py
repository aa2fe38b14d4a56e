"""What the shim costs NCCL and a PyTorch training step, on a real GPU."""

import contextlib
import tempfile
from pathlib import Path

from gpu import show
from harness import OPEN_MPI, Job
from measure import samples_of, succeeded
from nccl_support import SHARED_GPU, real_flags, torchrun

PAIRS = 3


def step_time(job, shim):
    return float(succeeded(job.run(*torchrun(1, "time"), env=SHARED_GPU, shim=shim, limit=120)).stdout.split()[-1])


def main(job):
    program = OPEN_MPI.build("bench_nccl.c", "-O2", *real_flags())
    samples = samples_of(job, *OPEN_MPI.command(2, program), env=SHARED_GPU)
    show("queueing an all-reduce of 1 KiB", samples["queue", "plain"], samples["queue", "shim"], "%", 2)
    plain, shim = zip(*((step_time(job, False), step_time(job, True)) for _ in range(PAIRS)))
    show("a DDP training step, one rank", plain, shim, "%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        scratch = Job(Path(directory))
        stack.callback(lambda: [process.kill() for process in scratch.processes])
        main(scratch)
