"""The CUDA Toolkit's headers, and its real runtimes on its stub of a driver, which needs no GPU."""

import subprocess

import cuda_support as cuda
import pytest
from harness import build


def test_wrappers_have_the_types_in_the_toolkits_headers(job):
    real = build("cuda_types.c", *cuda.include_flags())
    assert job.run(real, shim=False).stdout == job.run(build("cuda_types.c", "-DSHIM_TYPES"), shim=False).stdout


def test_every_watched_name_is_one_that_the_driver_exports():
    exported = subprocess.check_output(["nm", "-Dj", cuda.toolkit_file("stubs/libcuda.so")], text=True).split()
    assert {name for name, *_ in cuda.ROWS} - set(exported) == {"cudaHostRegister", "cudaHostUnregister"}


@pytest.mark.parametrize("linking", ["static", "shared"])
def test_the_real_runtime_is_seen_reaching_the_stub(job, linking):
    program = build("cuda_runtime_start.c", *cuda.runtime_flags(linking))
    (job.directory / "libcuda.so.1").symlink_to(cuda.toolkit_file("stubs/libcuda.so"))
    plain, shimmed = (job.run(program, shim=shim, env={"LD_LIBRARY_PATH": job.directory}) for shim in (False, True))
    assert plain.stdout == shimmed.stdout == "34\n34\n34\n"

    failures = {failure["call"]["name"]: failure for failure in job.records("failure")}
    assert failures["cuGetProcAddress_v2"]["error"] == "CUDA_ERROR_STUB_LIBRARY"
    assert "libcuda.so" in failures["cuGetProcAddress_v2"]["library"]
    assert ("cudaHostRegister" in failures) == (linking == "shared")
