"""Kernels that never end or that fault are named, with where they were launched and, in a dump, where they are."""

import re
import shutil
import signal
import sys

import cuda_support as cuda
import pytest
from harness import PROGRAMS, line_of, verdicts

SYNC_SOON = {"timeout_sync": "1s", "action": "abort", "grace": "200ms"}
RELAX, SCATTER = "relax(int volatile*, int)", "scatter(int*, long)"


def program(*flags):
    return cuda.nvcc("gpu_launches.cu", "-lineinfo", *flags)


def place(marker, source="gpu_launches.cu"):
    return f"{source}:{line_of(source, marker)}"


def first_finding(job, name):
    job.hangtrap("report")
    report = job.report()
    assert verdicts(report)[0] == (name, [0])
    finding = report["findings"][0]
    return finding["kernels"], "\n".join([finding["summary"], *finding["evidence"]])


@pytest.mark.parametrize(
    ("route", "flags"),
    [
        *((route, ()) for route in ("chevrons", "cooperative", "configured", "graph")),
        (
            "chevrons",
            ("-O2", "-Xcompiler=-fno-optimize-sibling-calls", "-cudart", "shared", "--default-stream", "per-thread"),
        ),
    ],
)
def test_a_spinning_kernel_is_named_with_its_launch(job, route, flags):
    assert job.run(program(*flags), route, **SYNC_SOON).status == 124
    kernels, text = first_finding(job, "gpu-wait")
    assert kernels == [RELAX] and place(f"/* {route} */") in text


def test_a_launch_that_waits_for_room_in_the_queue_is_a_stall(job):
    assert job.run(program(), "full_queue", **SYNC_SOON).status == 124
    kernels, text = first_finding(job, "gpu-wait")
    assert kernels == [RELAX, "finished(int*)"] and place("/* full_queue */") in text


def test_a_dump_tells_the_running_kernel_from_the_queued_ones(job):
    assert job.run(program(), "full_queue", gpu_dump="on", **SYNC_SOON).status == 124
    kernels, text = first_finding(job, "gpu-wait")
    assert kernels == [RELAX] and place("SPINS") in text and place("/* full_queue */") in text


def test_an_illegal_address_is_traced_to_the_kernels_launched_before(job):
    plain, shimmed = (job.run(program(), "illegal", shim=shim) for shim in (False, True))
    assert plain.status == shimmed.status == 1 and "gave 700" in shimmed.stderr
    kernels, text = first_finding(job, "gpu-fault")
    assert kernels == [SCATTER] and place("/* illegal */") in text


def test_a_dump_gives_the_line_of_an_illegal_address(job):
    assert job.run(program(), "illegal", gpu_dump="on").status == -signal.SIGABRT
    kernels, text = first_finding(job, "gpu-fault")
    assert kernels == [SCATTER] and place("FAULTS") in text and place("/* illegal */") in text


def test_a_healthy_job_that_captures_a_graph_leaves_no_dump_and_no_finding(job):
    assert job.run(program(), "healthy", gpu_dump="on", **SYNC_SOON).stdout == "done\n"
    assert verdicts(job.report()) == [] and not list(job.logs.glob("*/*.gpu*"))


def test_nsight_compute_sees_the_same_kernels(job):
    ncu = shutil.which("ncu") or pytest.skip("Nsight Compute is not installed")
    options = ("--clock-control", "none", "--cache-control", "none", "--metrics", "launch__grid_size")
    runs = [job.run(ncu, *options, program(), "healthy", shim=shim, limit=60) for shim in (False, True)]
    plain, watched = (re.findall(r'Profiling "(\w+)', run.stdout) for run in runs)
    assert [run.status for run in runs] == [0, 0] and watched == plain != [], runs[1].stdout


def python(job, case, **options):
    pytest.importorskip("triton")
    return job.start(sys.executable, PROGRAMS / "gpu_launches.py", case, **options)


def test_a_triton_kernel_is_named_with_its_python_lines(job):
    assert python(job, "triton", gpu_dump="on", **SYNC_SOON | {"timeout_sync": "3s"}).wait(180).status == 124
    kernels, text = first_finding(job, "gpu-wait")
    assert kernels == ["wait_for_flag"]
    assert place("# triton", "gpu_launches.py") in text and place("SPINS", "gpu_launches.py") in text


def test_a_failed_assertion_in_a_pytorch_kernel_is_traced_to_the_python_line(job):
    assert python(job, "index").wait(180).status == 1
    kernels, text = first_finding(job, "gpu-fault")
    assert any("index" in kernel for kernel in kernels) and place("# index", "gpu_launches.py") in text


def test_graph_capture_and_the_profiler_of_pytorch_see_the_same(job):
    for process in [python(job, "graph_and_profiler", shim=shim) for shim in (False, True)]:
        assert (process.wait(180).status, process.stdout) == (0, "120.0 3\n")
    assert verdicts(job.report()) == []
