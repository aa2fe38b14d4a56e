"""Why findings that a real verbs driver brings about, each with a near miss."""

import cuda_support
import pytest
from harness import ABORT_SOON, MPICH, linked_to
from rdma import race, verbs_program
from why_support import finding_ids, first_finding, place, tree, with_mounts

PINNING = place("verbs_register.c", "pinning")
AS_A_USER = ("setpriv", "--bounding-set=-ipc_lock", "--inh-caps=-ipc_lock")


def register(job, *arguments, prefix=(), **options):
    return job.run(*prefix, verbs_program("verbs_register.c"), *arguments, **options)


def test_a_lost_race_is_named(vm):
    assert any(race(vm, serialize="none", retries=0) for _ in range(5))
    losers = sorted({failure["rank"] for failure in vm.records("failure")})
    text = first_finding(vm, "registration-race", losers)["text"]
    assert "ENOMEM" in text and "HANGTRAP_SERIALIZE=cuda,verbs" in text and place("verbs_race.c", "racing") in text


@pytest.mark.parametrize("limit, error, pinned", [(1536 << 10, "ENOMEM", "1 MiB"), (0, "EPERM", "0 bytes")])
def test_the_memlock_limit_is_named(vm, limit, error, pinned):
    assert register(vm, "memlock", limit, prefix=AS_A_USER).status == 1
    finding = first_finding(vm, "memlock", [0])
    assert finding["confidence"] == "certain" and finding_ids(vm) == ["memlock"]
    for words in (error, f"had {pinned} pinned", PINNING, "ulimit -l unlimited", "LimitMEMLOCK"):
        assert words in finding["text"]


def test_a_limit_that_suffices_is_no_finding(vm):
    assert register(vm, "memlock", 2 << 20, prefix=AS_A_USER).status == 0
    assert finding_ids(vm) == []


def test_running_out_of_mappings_is_named(vm):
    setting = "/proc/sys/vm/max_map_count"
    usual = vm.run("cat", setting, shim=False).stdout.strip()
    assert register(vm, "scattered", env={"RDMAV_FORK_SAFE": 1}).status == 0
    assert finding_ids(vm) == []
    vm.run("sh", "-c", f"echo 1000 >{setting}", shim=False)
    try:
        assert register(vm, "scattered", env={"RDMAV_FORK_SAFE": 1}).status == 1
    finally:
        vm.run("sh", "-c", f"echo {usual} >{setting}", shim=False)
    text = first_finding(vm, "map-count", [0])["text"]
    assert "vm.max_map_count is 1000" in text and "sysctl -w" in text and "RDMAV_FORK_SAFE" in text


@pytest.mark.parametrize(
    "mode, words", [("past-end", "partly unmapped"), ("read-only", "r--p"), ("guard", "inaccessible")]
)
def test_a_bad_range_is_named(verbs, mode, words):
    plain = register(verbs, mode, shim=False)
    watched = register(verbs, mode)
    assert (watched.status, watched.stdout) == (1, plain.stdout)
    assert [failure["attempts"] for failure in verbs.records("failure")] == [1]
    text = first_finding(verbs, "bad-range", [0])["text"]
    assert words in text and PINNING in text and finding_ids(verbs) == ["bad-range"]


def test_a_failure_that_the_program_tolerates_is_no_finding(verbs):
    assert register(verbs, "tolerated").status == 0
    assert verbs.records("failure") and finding_ids(verbs) == []


def register_gpu_memory(job, modules):
    flags = ("-DWITH_CUDA", *linked_to(cuda_support.driver()))
    prefix = with_mounts(tree(job, "/sys/module", modules), is_root=True)  # as a guest's commands are
    assert job.run(*prefix, verbs_program("verbs_register.c", *flags), "gpu").status == 1


def test_gpu_memory_without_a_peer_memory_module_is_named(vm):
    register_gpu_memory(vm, {})
    text = first_finding(vm, "no-peermem", [0])["text"]
    assert "modprobe nvidia-peermem" in text and place("verbs_register.c", "allocating") in text
    assert finding_ids(vm) == ["no-peermem"]


def test_a_loaded_peer_memory_module_is_not_blamed(vm):
    register_gpu_memory(vm, {"nvidia_peermem/version": "580.65.06"})
    assert vm.records("failure") and finding_ids(vm) == []


@pytest.mark.parametrize("name, blamed", [("qib0", True), ("mlx5_0", False)])
def test_an_mpi_that_polls_verbs_for_ever_on_a_qlogic_adapter_is_told_to_use_psm(vm, name, blamed):
    program = MPICH.build("verbs_poll.c", "-DWITH_MPI", "-libverbs")
    vm.run("rdma", "dev", "set", "rxe0", "name", name, shim=False)
    try:
        assert vm.run(program, "never", env={"UCX_TLS": "self"}, **ABORT_SOON | {"timeout": "10s"}).status == 124
    finally:
        vm.run("rdma", "dev", "set", name, "name", "rxe0", shim=False)
    assert vm.records("stall")[-1]["call"] == "MPI_Wait"
    if blamed:
        text = first_finding(vm, "adapter-mismatch", [0])["text"]
        assert "qib0" in text and "--mca mtl psm" in text and "MV2_USE_RDMA_FAST_PATH=0" in text
    else:
        assert "adapter-mismatch" not in finding_ids(vm)
