"""What maintainers always ask for: what is recorded, what never is, and what the report makes of it."""

import os
import re
import subprocess

import cuda_support as cuda
import pytest
from harness import MPICH, OPEN_MPI_UCX, build
from made_logs import MadeJob
from rdma import as_rank
from why_support import report_words, tree, with_mounts


def poll(job, *arguments, prefix=(), **options):
    process = job.run(*prefix, build("ucx_poll.c", "-lucp", "-lucs"), "count", 1, *arguments, **options)
    assert process.status == 0
    return facts_of(job, job.records("setup")[-1])


def facts_of(job, setup):
    return next(facts for facts in job.records("facts") if facts["id"] == setup["facts"])


def output_of(*command):
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_command_libraries_kernel_and_limits_are_recorded(job):
    facts = poll(job, "two words", prefix=("prlimit", "--memlock=32768"), env={"NCCL_DEBUG": "INFO"})
    assert facts["command"][1:] == ["count", "1", "two words"]
    assert (facts["kernel"], facts["memlock"]) == (os.uname().release, 32768)
    assert facts["environment"]["NCCL_DEBUG"] == "INFO" and facts["environment"]["UCX_TLS"] == "sm,self"
    (ucp,) = [library for library in facts["libraries"] if library["name"] == "libucp"]
    assert ucp["file"] == os.path.realpath(ucp["path"]) and ucp["build_id"] in output_of("readelf", "-n", ucp["path"])
    assert re.search(rf"[Vv]ersion:? {re.escape(ucp['version'])}\b", output_of("ucx_info", "-v"))
    assert {"memlock limit: 32 KiB", "NCCL_DEBUG: INFO"} <= set(job.report()["setup"])
    assert f"libucp: {ucp['version']} in {ucp['file']}" in job.hangtrap("report", "--all").stdout


def test_the_cuda_runtime_and_driver_are_recorded(job):
    assert job.run(cuda.steps(), "init").status == 0
    libraries = {library["name"]: library for library in facts_of(job, job.records("setup")[-1])["libraries"]}
    for name, path, version in [("libcudart", cuda.runtime(), "13"), ("libcuda", cuda.driver(), "1")]:
        assert (libraries[name]["path"], libraries[name]["version"]) == (str(path), version)
        assert libraries[name]["build_id"] in output_of("readelf", "-n", path)
    assert f"libcudart: {cuda.runtime()} build " in job.hangtrap("report", "--all").stdout


def test_adapters_modules_and_shared_memory_are_recorded(job):
    adapters = {
        "infiniband/mlx5_1/ports/1/state": "1: DOWN",
        "infiniband/mlx5_0/ports/1/state": "4: ACTIVE",
        "infiniband/mlx5_0/ports/1/rate": "200 Gb/sec (4X HDR)",
        "infiniband/mlx5_0/ports/1/link_layer": "InfiniBand",
        "infiniband/mlx5_0/fw_ver": "20.31.1014",
        "infiniband/mlx5_0/device/vendor": "0x15b3",
    }
    classes = tree(job, "/sys/class", adapters)
    (classes[1] / "infiniband/mlx5_0/device/driver").symlink_to("../../bus/pci/drivers/mlx5_core")
    modules = tree(job, "/sys/module", {"nvidia/version": "580.65.06", "nvidia_peermem/version": "580.65.06"})
    facts = poll(job, prefix=with_mounts(classes, modules, ("-t tmpfs -o size=64m", "small", "/dev/shm")))
    port = {"state": "ACTIVE", "rate": "200 Gb/sec (4X HDR)", "link_layer": "InfiniBand"}
    assert facts["adapters"] == [
        {"name": "mlx5_0", "driver": "mlx5_core", "firmware": "20.31.1014", "ports": [port]},
        {"name": "mlx5_1", "ports": [{"state": "DOWN"}]},
    ]
    assert (facts["nvidia"], facts["peer_memory"]) == ("580.65.06", "nvidia_peermem")
    setup = job.records("setup")[-1]
    assert 0 < setup["shm_free"] <= setup["shm_size"] == 64 << 20


def test_the_nvidia_version_is_found_where_a_container_hides_sys_module(job):
    line = "NVRM version: NVIDIA UNIX Open Kernel Module for x86_64  570.86.15  Release Build  (gcc 12.3.0)"
    mounts = tree(job, "/sys/module", {}), tree(job, "/proc/driver", {"nvidia/version": line})
    assert poll(job, prefix=with_mounts(*mounts))["nvidia"] == "570.86.15"


def test_secrets_and_other_variables_are_never_recorded(job):
    env = {
        "HOME_ADDRESS": "hush1",
        "NCCL_AUTH_TOKEN": "hush2",
        "FI_PSM2_UUID": "hush3",
        "UCX_HELPER": "https://me:hush4@example.invalid/",
        "OMPI_MCA_orte_precondition_transports": "hush5",
        "OMPI_MCA_mca_base_env_list": "A=1;API_KEY=hush6",
        "LD_LIBRARY_PATH": "/opt/monkey/lib:/opt/b",
    }
    words = ("--password", "hush7", "--api-key=hush8", "HF_TOKEN=hush9", "Authorization: Bearer hush10", "--steps=5")
    facts = poll(job, *words, env=env)
    assert not any(b"hush" in path.read_bytes() for path in job.logs.glob("*/*"))
    assert facts["command"][3:6] == ["--password", "(withheld)", "--api-key=(withheld)"]
    assert facts["command"][-1] == "--steps=5" and facts["environment"]["LD_LIBRARY_PATH"] == env["LD_LIBRARY_PATH"]
    assert facts["environment"]["NCCL_AUTH_TOKEN"] == "(withheld)" and "HOME_ADDRESS" not in facts["environment"]


def test_a_huge_command_and_environment_are_cut_not_lost(job):
    facts = poll(job, *["\x01" * 100] * 500, env={f"NCCL_{n}": "x" * 5000 for n in range(50)})
    assert facts["cut"] and facts["libraries"] and facts["command"][1] == "count" and "NCCL_0" in facts["environment"]


def test_equal_ranks_share_one_definition(job, mpi):
    assert job.run(*mpi.command(2, mpi.build("verbs_mpi.c")), limit=120).status == 0
    last = {setup["pid"]: setup for setup in job.records("setup")}
    assert len(last) == 2 and len({setup["facts"] for setup in last.values()}) == 1
    names = [library["name"] for library in facts_of(job, last.popitem()[1])["libraries"]]
    assert any(name.startswith("libmpi") for name in names)
    assert "libucp" in names or mpi not in (MPICH, OPEN_MPI_UCX)
    assert "differ" not in report_words(job)


@pytest.mark.parametrize("build_id", ["aa", "bb"])
def test_a_library_differs_by_its_build_and_not_by_a_version_that_only_one_rank_knows(job, build_id):
    made = MadeJob(job, ["one", "one"])
    for rank, keys in enumerate([{"version": "1.13.1", "build_id": "aa"}, {"version": "0.0.0", "build_id": build_id}]):
        library = {"name": "libucp", "path": "/opt/libucp.so.0.0.0"} | keys
        made.append(rank, {"type": "facts", "id": f"f{rank}", "libraries": [library]})
        made.log(rank, 1, "setup", facts=f"f{rank}")
    assert ("libucp is" in report_words(job)) == (build_id == "bb")


def test_the_report_shows_what_differs_between_ranks(job):
    for rank, variables in enumerate([as_rank(job, rank, 4) for rank in range(4)]):
        env = variables | {"CUDA_VISIBLE_DEVICES": rank} | ({"NCCL_ALGO": "Tree"} if rank == 2 else {})
        poll(job, prefix=("prlimit", f"--memlock={16384 if rank == 3 else 32768}"), env=env)
    text = report_words(job)
    assert re.search(r"memlock limit is 16 KiB for rank 3 on \S+; 32 KiB for ranks 0-2", text)
    assert re.search(r"NCCL_ALGO is Tree for rank 2 on \S+; absent for ranks 0-1,3", text)
    assert text.count("Ranks differ") == 2
    assert job.records("setup")[-1]["environment"] == {"CUDA_VISIBLE_DEVICES": "3"}


def test_what_each_rank_has_of_its_own_is_no_difference(job):
    made = MadeJob(job, ["one"] * 4)
    for rank in range(4):
        own = {"UCX_NET_DEVICES": f"mlx5_{rank % 2}:1", "NCCL_DEBUG_FILE": f"log.{rank}", "CUDA_MINE": str(rank)}
        environment = own | {"NCCL_SOCKET_IFNAME": "lo" if rank == 3 else "eth0"}
        made.append(
            rank, {"type": "facts", "id": f"f{rank}", "command": ["app", str(rank)], "environment": environment}
        )
        made.log(rank, 1, "setup", facts=f"f{rank}")
    assert [note.split()[2] for note in job.report()["notes"] if "differ" in note] == ["NCCL_SOCKET_IFNAME"]
