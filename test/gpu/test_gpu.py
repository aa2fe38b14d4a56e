"""The real driver, runtimes and frameworks on a real GPU."""

import importlib.util
import shutil
import signal
import sys

import cuda_support as cuda
import pytest
from harness import (
    ABORT_SOON,
    MPICH,
    OPEN_MPI_UCX,
    PROGRAMS,
    build,
    build_library,
    conda_prefix,
    frames_of,
    line_of,
    linked_to,
    verdicts,
)

PIN, RETAIN = "cuMemHostRegister_v2", "cuDevicePrimaryCtxRetain"
SYNC_SOON = {"timeout_sync": "2s", "action": "abort", "grace": ABORT_SOON["grace"]}
FLAVOURS = {"static": (), "shared": ("-cudart", "shared"), "per-thread": ("--default-stream", "per-thread")}


def kernels(*flags):
    return cuda.nvcc("gpu_kernels.cu", "-c", *flags, name="kernels.o")


def cases(flavour="static"):
    flags = FLAVOURS[flavour]
    return cuda.nvcc("gpu_cases.c", kernels(*flags), *flags)


def mpi_job(mode):
    """Takes whichever of the two the machine has; both then run over UCX."""
    for mpi in (MPICH, OPEN_MPI_UCX):
        if shutil.which("mpirun" + mpi.suffix):
            return mpi.command(2, mpi.build("gpu_mpi.c", kernels(), *cuda.runtime_flags()), mode)
    return pytest.skip("no MPICH or Open MPI")


def seen(job, prefix):
    return sum(count for name, (count, _) in cuda.counts(job).items() if name.startswith(prefix))


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_an_nvcc_program_is_seen_and_gives_the_same_result(job, flavour):
    plain, shimmed = (job.run(cases(flavour), "work", shim=shim) for shim in (False, True))
    assert plain.stdout == shimmed.stdout == f"{sum(n * n for n in range(65536))}\n"
    counts = cuda.counts(job)
    stream, copy = ("_ptsz", "_ptds") if flavour == "per-thread" else ("", "")
    for name in (
        PIN,
        "cuMemHostUnregister",
        "cuEventSynchronize",
        f"cuStreamSynchronize{stream}",
        f"cuMemcpyDtoH_v2{copy}",
    ):
        assert counts[name] == [1, 0]
    assert seen(job, RETAIN) >= 1 and seen(job, "cuCtxSynchronize") == 1
    assert ("cudaHostRegister" in counts) == (flavour == "shared")
    assert job.records("failure") == verdicts(job.report()) == []


def test_a_function_from_cuda_get_driver_entry_point_is_watched(job):
    assert job.run(cases(), "entry_point").status == 0
    assert cuda.counts(job)["cuCtxSynchronize"] == [100, 0]


@pytest.mark.parametrize(
    ("framework", "module", "calls"),
    [
        ("torch", "torch", (RETAIN, PIN, "cuCtxSynchronize")),
        ("cupy", "cupy", (RETAIN, PIN, "cuCtxSynchronize")),
        ("jax", "jax", (RETAIN, "cuCtxSynchronize")),
        ("numba", "numba", (RETAIN, PIN, "cuCtxSynchronize")),
        ("nccl", "torch", (RETAIN, "cuStreamSynchronize")),
    ],
)
def test_a_framework_is_seen_and_gives_the_same_result(job, framework, module, calls):
    if not importlib.util.find_spec(module):
        pytest.skip(f"this Python has no {module}")
    environment = {"NCCL_SOCKET_IFNAME": "lo", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    command = (sys.executable, PROGRAMS / "gpu_frameworks.py", framework)
    for process in [job.start(*command, shim=shim, env=environment) for shim in (False, True)]:
        assert process.wait(180).status == 0
        assert process.stdout.split()[-1] == str(4096 * sum(n * n for n in range(16)))
    print(cuda.counts(job))
    assert [call for call in calls if not seen(job, call)] == []
    assert verdicts(job.report()) == []


@pytest.mark.parametrize("mode", ["bistro", "reloc"])
def test_ucx_hears_of_the_same_allocations(job, mode):
    libraries = (cuda.toolkit_file("stubs/libcuda.so"), *linked_to(cuda.toolkit_file("libcudart.so")))
    program = build("patchers.c", *cuda.ucx_flags(conda_prefix("mpich")), *libraries)
    environment = {"UCX_MEM_CUDA_HOOK_MODE": mode, "UCX_MEM_LOG_LEVEL": "diag"}
    plain, shimmed = (job.run(program, shim=shim, env=environment) for shim in (False, True))
    assert (shimmed.status, shimmed.stdout) == (0, plain.stdout)
    assert cuda.patch_events(shimmed) == ([2, 2, 2, 2, 2, 1] if mode == "bistro" else [2, 0, 0, 0, 2, 1])
    assert cuda.counts(job)["cuMemAlloc_v2"] == [6 if mode == "bistro" else 5, 0]


@pytest.mark.parametrize(("location", "kind"), [("device", "device"), ("host", "pinned")])
def test_mapped_memory_is_recorded_where_it_lies(job, location, kind):
    program = build("gpu_map.c", *cuda.include_flags(), cuda.toolkit_file("stubs/libcuda.so"))
    assert job.run(program, location).status == -signal.SIGSEGV
    assert [entry["kind"] for entry in job.records("fault")[0]["ledger"]] == [kind]


def test_eight_processes_never_register_at_the_same_time(job):
    driver = cuda.toolkit_file("stubs/libcuda.so")
    witness = build_library("gpu_overlap.c", "libwitness.so", "-DWITNESS", *cuda.include_flags())
    program = build("gpu_overlap.c", *cuda.include_flags(), *linked_to(witness), driver)
    entered, overlapped = map(int, job.run(program, shim=False).stdout.split())
    assert entered == 160 and overlapped > 0
    assert job.run(program, retries=0).stdout == "160 0\n"
    assert cuda.counts(job)[PIN] == [160, 0]


def test_a_long_kernel_in_an_mpi_job_is_reported_and_aborted(job):
    process = job.run(*mpi_job("wait"), **SYNC_SOON)
    assert process.status != 0 and "finished" not in process.stdout and process.members() == []
    report = job.report()
    assert ("wait_for_kernel", line_of("gpu_mpi.c", "DEVICE_WAIT")) in frames_of(report, 1)
    assert job.records("stall")[0]["calls"][0]["args"]["bus"] == job.records("context")[0]["bus"]
    assert verdicts(report)[0] == ("gpu-wait", [1])
    job.hangtrap("report")


@pytest.mark.parametrize(
    ("case", "markers"), [("free_behind_kernel", ("/* FREE", "DEVICE_WAIT")), ("query_loop", ("QUERY",))]
)
def test_calls_that_wait_behind_a_kernel_are_reported(job, case, markers):
    assert job.run(cases(), case, **SYNC_SOON).status == 124
    report = job.report()
    assert {line_of("gpu_cases.c", marker) for marker in markers} <= {line for _, line in frames_of(report, 0)}
    assert verdicts(report)[0] == ("gpu-wait", [0])
    job.hangtrap("report")


@pytest.mark.parametrize(("mode", "finding"), [("pointer", "gpu-pointer"), ("guard", "fault")])
def test_a_receive_into_gpu_memory_is_told_from_one_into_a_guard_page(job, mode, finding):
    """Needs a UCX without CUDA support, or one that UCX_TLS keeps from using it."""
    assert job.run(*mpi_job(mode), env={"UCX_TLS": "posix,self"}).status != 0
    report = job.report()
    assert ("receive_into", line_of("gpu_mpi.c", "WAITANY")) in frames_of(report, 1)
    assert "ucp_worker_progress" in [function for function, _ in frames_of(report, 1)]
    assert verdicts(report)[0] == (finding, [1])
    job.hangtrap("report")


@pytest.mark.parametrize("flavour", ["static", "shared"])
@pytest.mark.parametrize(
    ("case", "code", "finding"), [("register_twice", 712, "already-registered"), ("register_read_only", 1, "bad-range")]
)
def test_a_refused_registration_comes_back_unchanged_and_is_explained(job, flavour, case, code, finding):
    plain, shimmed = (job.run(cases(flavour), case, shim=shim) for shim in (False, True))
    assert plain.status == shimmed.status == 1 and f"gave {code}\n" in plain.stderr
    assert plain.stderr in shimmed.stderr
    assert [(failure["code"], failure["attempts"]) for failure in job.records("failure")] == [(code, 1)]
    assert verdicts(job.report()) == [(finding, [0])]
    job.hangtrap("report")
