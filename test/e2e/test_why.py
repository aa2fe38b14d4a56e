"""Why findings about crashes and CUDA, each with a near miss. test_verbs_why.py has those about verbs."""

import shutil
import signal

import cuda_support
import pytest
from harness import ABORT_SOON, LIBRARY, MPICH, OPEN_MPI, OPEN_MPI_UCX, build, build_library, linked_to
from why_support import finding_ids, first_finding, place, report_words, tree, with_mounts

MODULE, OLDER = "580.65.06", "535.104.05"
ABORT_LATE = ABORT_SOON | {"timeout": "20s"}


def run_mpi(job, mpi, ranks, *arguments, **options):
    libraries = (*linked_to(cuda_support.driver()), *linked_to(cuda_support.runtime()))
    program = mpi.build("why_mpi.c", *libraries)
    return job.run(*mpi.command(ranks, program, *arguments), limit=120, **options)


def run_steps(job, steps, prefix=(), **options):
    return job.run(*prefix, cuda_support.steps(), *steps.split(), **options)


@pytest.mark.parametrize("mpi", [OPEN_MPI_UCX, MPICH], ids=lambda mpi: mpi.name)
@pytest.mark.parametrize("transports, cause", [("posix,self", "SIGSEGV"), ("sm,self", "EFAULT from process_vm_")])
def test_gpu_memory_given_to_a_ucx_without_cuda_is_named(job, mpi, transports, cause):
    env = {"UCX_TLS": transports, "MPIR_CVAR_NOLOCAL": 1}
    assert run_mpi(job, mpi, 2, "gpu", env=env, **ABORT_LATE).status != 0
    text = first_finding(job, "gpu-pointer", [1])["text"]
    assert cause in text and place("why_mpi.c", "allocating") in text and place("why_mpi.c", "receiving") in text
    assert "no CUDA module" in text and f"export UCX_TLS={transports},cuda_copy" in text


def test_gpu_memory_given_to_an_mpi_without_ucx_is_named(job):
    assert run_mpi(job, OPEN_MPI, 2, "gpu", 64).status != 0
    text = first_finding(job, "gpu-pointer", [1])["text"]
    assert "CUDA-aware MPI" in text and "UCX_TLS" not in text


def test_a_ucx_that_has_its_cuda_module_is_told_to_drop_its_cache(job):
    module = build_library("verbs_interposer.c", "libuct_cuda.so.0")  # any library will do
    env = {"UCX_TLS": "^cma,tcp,knem,xpmem,ib", "LD_PRELOAD": f"{LIBRARY} {module}"}
    assert run_mpi(job, OPEN_MPI_UCX, 2, "gpu", env=env).status != 0
    text = first_finding(job, "gpu-pointer", [1])["text"]
    assert "UCX_MEMTYPE_CACHE=n" in text and "no CUDA module" not in text and "leaves out" not in text


@pytest.mark.parametrize("transports", ["posix,self", "sm,self"])
def test_a_guard_page_is_no_gpu_pointer(job, transports):
    assert run_mpi(job, OPEN_MPI_UCX, 2, "guard", env={"UCX_TLS": transports}, **ABORT_LATE).status != 0
    assert (job.records("fault") or job.records("bad_copy")) and "gpu-pointer" not in finding_ids(job)


def test_gpu_memory_that_the_program_itself_touches_is_a_plain_fault(job):
    assert run_steps(job, "init retain alloc touch_gpu").status == -signal.SIGSEGV
    assert finding_ids(job) == ["fault"]


@pytest.mark.parametrize("mode, advice", [("recurse", "ulimit -s unlimited"), ("thread", "OMP_STACKSIZE=64M")])
@pytest.mark.quick
def test_a_stack_overflow_is_named(job, mode, advice):
    assert job.run("prlimit", f"--stack={2 << 20}", build("why_crash.c"), mode).status == -signal.SIGSEGV
    text = first_finding(job, "stack-overflow", [0])["text"]
    assert advice in text and "recursion through descend" in text and "2 MiB" in text


def test_a_wild_pointer_is_no_stack_overflow(job):
    assert job.run(build("why_crash.c"), "null").status == -signal.SIGSEGV
    assert finding_ids(job) == ["fault"]


@pytest.mark.parametrize("mode", ["fill", "truncated"])
def test_sigbus_is_blamed_on_dev_shm_only_if_that_is_full(job, mode):
    small = with_mounts(("-t tmpfs -o size=4m", "small", "/dev/shm"))
    assert job.run(*small, build("why_crash.c"), mode, "/dev/shm/segment").status == -signal.SIGBUS
    if mode == "fill":
        text = first_finding(job, "shm-full", [0])["text"]
        assert "/dev/shm/segment" in text and place("why_crash.c", "touching") in text and "remount" in text
    else:
        assert finding_ids(job) == ["fault"]


def test_ranks_that_call_cuda_host_register_at_once_are_told_to_serialize(job):
    env = {"FAKE_CUDA_RACE": job.directory / "race"}
    assert run_mpi(job, OPEN_MPI, 4, "register", env=env, serialize="none", retries=0).status != 0
    losers = sorted({failure["rank"] for failure in job.records("failure")})
    text = first_finding(job, "registration-race", losers)["text"]
    assert place("why_mpi.c", "registering") in text and "export HANGTRAP_SERIALIZE=cuda,verbs" in text

    assert run_mpi(job, OPEN_MPI, 2, "register", env=env, serialize="cuda,verbs", retries=0).status == 0
    assert finding_ids(job) == []


@pytest.mark.parametrize("code", [1, 2])
def test_a_lone_failure_of_a_sound_range_is_not_explained(job, code):
    run_steps(job, "init retain register exit:1", env={"FAKE_CUDA_FAIL": f"cuMemHostRegister:{code}"})
    assert job.records("failure") and finding_ids(job) == []


@pytest.mark.parametrize("damage, words", [("read_only", "cudaHostRegisterReadOnly"), ("unmap_half", "unmapped")])
@pytest.mark.quick
def test_a_bad_range_given_to_cuda_is_named(job, damage, words):
    run_steps(job, f"init retain {damage} runtime_register exit:1")
    text = first_finding(job, "bad-range", [0])["text"]
    assert words in text and place("cuda_steps.c", "RUNTIME_PIN") in text


@pytest.mark.parametrize("folder", [None, "/dev/shm"], ids=["disk", "tmpfs"])
def test_a_mapped_file_is_a_bad_range_unless_it_is_in_memory(job, folder):
    program = build("why_file.c", *linked_to(cuda_support.driver()))
    env = {"FAKE_CUDA_FAIL": "cuMemHostRegister:1"}
    assert job.run(program, f"{folder or program.parent}/mapped-XXXXXX", env=env).status == 1
    if job.run("stat", "-fc%T", folder or program.parent, shim=False).stdout == "tmpfs\n":
        assert finding_ids(job) == []
    else:
        assert f"{program.parent}/mapped-" in first_finding(job, "bad-range", [0])["text"]


def test_whoever_registered_an_overlapping_range_is_named(job):
    run_steps(job, "init retain register runtime_register:4096 exit:1")
    text = first_finding(job, "already-registered", [0])["text"]
    assert place("cuda_steps.c", "DRIVER_PIN") in text and place("cuda_steps.c", "RUNTIME_PIN") in text


def test_registering_twice_in_a_job_that_succeeds_is_no_finding(job):
    assert cuda_support.results(run_steps(job, "init retain register register"), "register") == [0, 712]
    assert finding_ids(job) == []


@pytest.fixture
def stubs(job):
    """The toolkit's stub, under the name by which programs load it."""
    folder = job.directory / "toolkit/stubs"
    folder.mkdir(parents=True)
    (folder / "libcuda.so.1").symlink_to(cuda_support.toolkit_file("stubs/libcuda.so"))
    return folder


def test_the_search_path_entry_that_leads_to_the_stub_is_named(job, stubs):
    env = {"LD_LIBRARY_PATH": f"/opt/it's:{stubs}/:/opt/b"}
    assert job.run(build("why_stub.c", cuda_support.driver()), env=env).status == 1
    finding = first_finding(job, "stub-libcuda", [0])
    assert f"through {stubs}/ in LD_LIBRARY_PATH" in finding["text"]
    pasted = finding["advice"][0].partition(": ")[2] + '; echo "$LD_LIBRARY_PATH"'
    assert job.run("sh", "-c", pasted, shim=False).stdout == "/opt/it's:/opt/b\n"


def test_a_program_that_copes_with_the_stub_gets_a_note(job, stubs):
    assert job.run(build("why_stub.c", cuda_support.driver()), 0, env={"LD_LIBRARY_PATH": stubs}).status == 0
    assert finding_ids(job) == [] and "toolkit's stub" in report_words(job)


def run_with_driver(job, version, steps, env, **settings):
    """Runs with a libcuda of `version` from a software tree, on a host whose kernel module is MODULE."""
    folder = job.directory / "software/lib"
    folder.mkdir(parents=True)
    (folder / "libcuda.so.1").symlink_to(shutil.copy(cuda_support.driver(), folder / f"libcuda.so.{version}"))
    prefix = with_mounts(tree(job, "/sys/module", {"nvidia/version": MODULE}))
    return run_steps(job, steps, prefix, env=env | {"LD_LIBRARY_PATH": folder}, **settings)


@pytest.mark.parametrize("code", [803, 804])
def test_a_libcuda_that_refuses_the_kernel_module_is_named(job, code):
    run_with_driver(job, OLDER, "init exit:1", {"FAKE_CUDA_FAIL": f"cuInit:{code}"})
    text = first_finding(job, "driver-mismatch", [0])["text"]
    assert OLDER in text and MODULE in text and "software/lib" in text and "unset LD_LIBRARY_PATH" in text


@pytest.mark.parametrize("version, causes", [(OLDER, ["driver-mismatch", "kernel-stuck"]), (MODULE, ["kernel-stuck"])])
def test_a_context_stuck_in_the_kernel_is_blamed_on_libcuda_only_if_it_differs(job, version, causes):
    run_with_driver(job, version, "init retain", {"FAKE_CUDA_HANG": "cuDevicePrimaryCtxRetain:disk"}, **ABORT_SOON)
    assert finding_ids(job) == [*causes, "stall"]
    text = first_finding(job, causes[0], [0])["text"]
    assert place("cuda_steps.c", "RETAIN") in text and ("software/lib" in text) == (version == OLDER)


def test_differing_versions_with_no_trouble_are_a_note(job):
    assert run_with_driver(job, OLDER, "init retain sync", {}).status == 0
    assert finding_ids(job) == [] and "forward-compatibility" in report_words(job)


def test_a_call_that_sleeps_is_not_stuck_in_the_kernel(job):
    run_steps(job, "init retain", env={"FAKE_CUDA_HANG": "cuDevicePrimaryCtxRetain:sleep"}, **ABORT_SOON)
    assert finding_ids(job) == ["stall"]


def test_the_rank_that_holds_an_exclusive_gpu_is_named(job):
    env = {"FAKE_CUDA_EXCLUSIVE": job.directory / "gpus"}
    assert run_mpi(job, OPEN_MPI, 2, "one-gpu", env=env).status != 0
    finding = first_finding(job, "exclusive-mode", [1])
    assert "GPU 0" in finding["summary"] and "rank 0 holds it" in finding["summary"] and "MPS" in finding["text"]

    assert run_mpi(job, OPEN_MPI, 2, "own-gpu", env=env).status == 0
    assert finding_ids(job) == []


def test_a_gpu_that_does_not_exist_is_not_exclusive(job):
    assert cuda_support.results(run_steps(job, "init retain:7 exit:1"), "retain") == [101]
    assert finding_ids(job) == []


@pytest.mark.parametrize(
    "step, hang, marker",
    [("sync", "cuCtxSynchronize:spin", "SYNC"), ("query_stream", "cuStreamQuery:busy", "STREAM_QUERY")],
)
def test_a_wait_for_the_gpu_is_named(job, step, hang, marker):
    assert run_steps(job, f"init retain:1 {step}", env={"FAKE_CUDA_HANG": hang}, **ABORT_SOON).status == 124
    text = first_finding(job, "gpu-wait", [0])["text"]
    assert "GPU 1" in text and place("cuda_steps.c", marker) in text and "deadlock" not in text


def test_threads_in_a_copy_and_a_free_are_both_named(job):
    run_steps(job, "init retain alloc &free copy", env={"FAKE_CUDA_HANG": "cuMem:sleep:1"}, **ABORT_SOON)
    text = first_finding(job, "gpu-wait", [0])["text"]
    assert place("cuda_steps.c", "COPY") in text and place("cuda_steps.c", "FREE") in text and "deadlock" in text


def test_a_kernel_that_ends_is_no_gpu_wait(job):
    env = {"FAKE_CUDA_HANG": "cuCtxSynchronize:sleep", "FAKE_CUDA_SECONDS": 3}
    assert run_steps(job, "init retain sync sleep:1", env=env, timeout="1s").status == 0
    assert job.records("stall") and "gpu-wait" not in finding_ids(job)


@pytest.mark.parametrize("earlier", [0, 1])
def test_only_the_first_synchronize_after_peer_access_is_blamed_on_it(job, earlier):
    env = {"FAKE_CUDA_HANG": f"cuCtxSynchronize:spin:{earlier}"}
    run_steps(job, "init retain:1 retain:0 peer:1 sync sync", env=env, **ABORT_SOON)
    if earlier:
        assert finding_ids(job) == ["gpu-wait", "stall"]
    else:
        text = first_finding(job, "peer-access", [0])["text"]
        assert "GPU 0 access to GPU 1" in text and "ACS" in text and "iommu=pt" in text
