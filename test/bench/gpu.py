"""What the shim costs on a real GPU. Each figure is a median, with half the width of its 95% interval."""

import contextlib
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import cuda_support as cuda
from harness import PROGRAMS, Job, build
from measure import Estimate, percents, samples_of


def show(title, base, other, unit, target=None):
    """Prints what `other` adds to `base`, sample by sample, in percent or microseconds."""
    added = Estimate.median_of(percents(base, other) if unit == "%" else [(b - a) / 1e3 for a, b in zip(base, other)])
    verdict = "" if target is None else f"target {target} {unit}: {'met' if added.value <= target else 'MISSED'}"
    times = f"{statistics.median(base) / 1e3:10.3f} -> {statistics.median(other) / 1e3:10.3f} us"
    print(f"{title:46}{times} {added.value:+8.2f} +- {added.noise:5.2f} {unit:3}{verdict}", flush=True)


def time_training(job):
    """Two runs differ by more than the shim adds, so several of each kind alternate."""
    medians = {False: [], True: []}
    for shim in (False, True, True, False):
        steps = job.run(sys.executable, PROGRAMS / "gpu_training.py", shim=shim, limit=180).stdout.split()
        medians[shim].append(statistics.median(map(int, steps)))
    show("PyTorch training step", medians[False], medians[True], "%")


def main(job):
    subprocess.run(["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"], check=True)
    program = build("gpu_bench.c", "-O2", *cuda.runtime_flags(), cuda.toolkit_file("stubs/libcuda.so"))
    pinned = ("taskset", "-c", max(os.sched_getaffinity(0)), program)

    samples = samples_of(job, *pinned, "calls")
    assert cuda.counts(job)["cuCtxSynchronize_v2"] == [4_000_000, 0], "the runtime does not make one driver call"
    samples |= samples_of(job, program, "bursts")

    # The runtime cannot be run both ways in one process, and two processes differ by more than the shim adds.
    # So its time without the shim is its time with it, less what the wrapper adds to the one call below it.
    plain, shim, runtime = (
        samples["driver_sync", "plain"],
        samples["driver_sync", "shim"],
        samples["runtime_sync", "shim"],
    )
    show("idle cuCtxSynchronize", plain, shim, "%")
    show("idle cudaDeviceSynchronize", [total - (b - a) for total, a, b in zip(runtime, plain, shim)], runtime, "%")
    show("empty kernel launch", samples["launch", "plain"], samples["launch", "shim"], "%", 2)
    show("uncontended registration of a page", samples["register", "plain"], samples["register", "shim"], "us")
    for name, size in (("burst_64", "64 KiB"), ("burst_65536", "64 MiB")):
        show(f"8 processes, {size} private each", samples[name, "plain"], samples[name, "shim"], "%", 10)
        show("  the same, queueing at a bare mutex", samples[name, "plain"], samples[name, "mutex"], "%")
    if importlib.util.find_spec("torch"):
        time_training(job)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory, contextlib.ExitStack() as stack:
        scratch = Job(Path(directory))
        stack.callback(lambda: [process.kill() for process in scratch.processes])
        main(scratch)
