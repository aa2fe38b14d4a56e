"""hangtrap doctor, on this node and on made-up ones: a private /sys stands in for hardware that is not here."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import COMMAND, LIBRARY, build_library

GPU = {"module/nvidia/version": "580.65.06"}
PEER_MEMORY = {"module/nvidia_peermem/version": "580.65.06"}


def adapter(state="4: ACTIVE", driver="mlx5_core"):
    port = {"state": state, "rate": "200 Gb/sec (4X HDR)", "link_layer": "InfiniBand"}
    files = {f"class/infiniband/hca0/ports/1/{name}": text for name, text in port.items()}
    return files | {"class/infiniband/hca0/device/driver": Path("../drivers", driver)}


def lines(process, check):
    """Returns a check's lines, as "LABEL text"."""
    found = re.findall(rf"^(\S+) +{re.escape(check)}  +(.*)", process.stdout, re.MULTILINE)
    return "\n".join(" ".join(pair) for pair in found)


def libcuda(job, version):
    directory = job.directory / "driver"
    directory.mkdir()
    shutil.copy(build_library("doctor_driver.c", "libcuda.so.1"), directory / f"libcuda.so.{version}")
    (directory / "libcuda.so.1").symlink_to(f"libcuda.so.{version}")
    return {"LD_LIBRARY_PATH": directory}


def doctor_with(job, files=None, setup="true", **options):
    namespace = ["unshare", "--mount", *([] if os.geteuid() == 0 else ["--map-root-user"])]
    if subprocess.run([*namespace, "true"], capture_output=True).returncode:
        pytest.skip("cannot make a mount namespace")
    (job.directory / "sys").mkdir(exist_ok=True)
    for name, content in (files or {}).items():
        path = job.directory / "sys" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(content) if isinstance(content, Path) else path.write_text(content + "\n")
    script = f'mount -n --bind sys /sys && {setup} && exec "$0" doctor'
    return job.run(*namespace, "sh", "-c", script, COMMAND, shim=False, limit=120, **options)


def test_a_sound_machine_passes_and_nothing_is_left_behind(job):
    doctor = job.hangtrap("doctor", env={"TMPDIR": job.directory, "PMIX_RANK": 3}, timeout="off", limit=120)

    assert doctor.status == 0, doctor.stdout
    assert lines(doctor, "self-test").startswith("ok ")
    assert not list(job.directory.glob("*hangtrap*"))


@pytest.mark.parametrize(
    "sign", ["module/efa_nv_peermem", "kernel/mm/memory_peers/nv_mem", "kernel/mm/memory_peers/nv_mem_nc"]
)
def test_other_kinds_of_peer_memory_are_known(job, sign):
    doctor = doctor_with(job, GPU | {f"{sign}/version": "1.0"} | adapter())

    assert lines(doctor, "peer memory") == f"ok {Path(sign).name} is loaded"


def test_a_sound_gpu_node_passes(job):
    doctor = doctor_with(job, GPU | PEER_MEMORY | adapter(), env=libcuda(job, "580.65.06"))

    assert re.fullmatch(r"ok .*/driver/libcuda.so.580.65.06 starts.*", lines(doctor, "libcuda"))
    assert lines(doctor, "adapters") == "ok hca0 port 1 (mlx5_core, InfiniBand) is ACTIVE, 200 Gb/sec (4X HDR)"
    assert lines(doctor, "peer memory") == "ok nvidia_peermem is loaded"


@pytest.mark.parametrize(
    "version, behaviour, expected",
    [
        ("535.54.03", 803, r"warn .*535.54.03 does not match kernel module 580.65.06.*\nFAIL .*error 803.*"),
        ("590.44.01", 0, r"warn .*does not match.*\nok .*"),
        ("580.65.06", 100, r"warn .*sees no GPU.*"),
        ("535.54.03", "hang", r"warn .*does not match.*\nFAIL no answer in 3 s.*"),
        ("580.65.06", "crash", r"FAIL the check died.*"),
    ],
    ids=["mismatch", "forward-compatible", "no-device", "hang", "crash"],
)
def test_libcuda_is_judged_by_what_it_does(job, version, behaviour, expected):
    doctor = doctor_with(job, GPU, env=libcuda(job, version) | {"CUINIT": behaviour}, timeout="3s")

    assert re.fullmatch(expected, lines(doctor, "libcuda"))
    assert doctor.status == ("FAIL" in expected)
    assert lines(doctor, "self-test").startswith("ok ")


@pytest.mark.parametrize("files, label", [(GPU, "FAIL"), ({}, "warn")], ids=["gpu", "no-gpu"])
def test_the_toolkits_stub_is_recognized(job, files, label):
    stub = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "lib64/stubs/libcuda.so")
    if not stub.exists():
        pytest.skip("the CUDA Toolkit's stub is not installed")
    (job.directory / "libcuda.so.1").symlink_to(stub)
    doctor = doctor_with(job, files, env={"LD_LIBRARY_PATH": job.directory})

    assert re.match(rf"{label} .*stubs/libcuda.so is the toolkit's stub", lines(doctor, "libcuda"))


@pytest.mark.parametrize(
    "files, setup, check, expected",
    [
        ({}, "ulimit -l 64", "memlock", "ok 64 KiB"),
        (adapter(), "ulimit -l 64", "memlock", "FAIL 64 KiB"),
        (adapter("1: DOWN"), "true", "adapters", "FAIL no port is active"),
        (adapter(driver="ib_qib"), "true", "adapters", "warn hca0 is made for PSM"),
        (GPU | adapter(), "true", "peer memory", "warn "),
        (GPU, "true", "peer memory", "- "),
        (GPU, "true", "UCX", "has no CUDA support"),
        (GPU, "touch libuct_cuda.so.0 && export UCX_MODULE_DIR=.", "UCX", "warn UCX_TLS=sm,self leaves out"),
        (GPU, "touch libuct_cuda.so.0 && export UCX_MODULE_DIR=. UCX_TLS=sm,cuda", "UCX", "ok "),
        ({}, "mount -nt tmpfs -o size=64m x /dev/shm", "/dev/shm", "warn only 64 MiB free"),
        ({}, "mount -nt tmpfs -o ro x /dev/shm", "/dev/shm", "FAIL cannot write"),
        ({}, "export HANGTRAP_DIR=/proc/no/logs", "logs", "FAIL cannot write in /proc"),
        ({}, "mkdir m && mount -nt tmpfs x m && export HANGTRAP_DIR=m/a/b", "logs", "warn m/a/b is in this node's"),
        ({}, "export HANGTRAP_TIMEOUT=soon", "settings", 'warn HANGTRAP_TIMEOUT is "soon"'),
    ],
    ids=lambda value: value if isinstance(value, str) and "/" not in value[1:] else "",
)
def test_each_check_tells_a_fault_from_a_near_miss(job, files, setup, check, expected):
    doctor = doctor_with(job, files, setup)

    assert expected in lines(doctor, check)
    assert doctor.status == ("\nFAIL" in doctor.stdout)


def test_the_self_test_fails_with_a_library_that_does_not_load(job):
    shutil.copytree(COMMAND.parent, job.directory / "bin")
    shutil.copytree(LIBRARY.parent, job.directory / "lib")
    (job.directory / "lib/libhangtrap.so").write_text("damaged")
    doctor = job.run(job.directory / "bin/hangtrap", "doctor", shim=False, limit=120)

    assert doctor.status == 1
    assert re.match("FAIL the library did not end a stalled process: .*cannot be preloaded", lines(doctor, "self-test"))
