"""Libraries that only look like the CUDA driver, libibverbs or UCX, and second copies of the real ones."""

import sys

import cuda_support as cuda
import pytest
from harness import build, build_library, linked_to
from puppets import run_both_ways

pytestmark = pytest.mark.quick


def user_of_lookalike(number):
    library = build_library("lookalike.c", f"libalike{number}.so", f"-DLIBRARY={number}")
    return build_library("lookalike.c", f"user{number}.so", "-DPLUGIN", *linked_to(library))


@pytest.mark.parametrize("disable", ["off", "on"])
def test_each_caller_reaches_its_own_lookalike_with_all_arguments_and_results(job, disable):
    """The second takes the addresses of the first; the third and fourth come after the real libraries."""
    first, second, third, fourth = map(user_of_lookalike, (1, 2, 3, 4))
    plugins = (f"+{first}", second, cuda.driver(), "libibverbs.so.1", "libucp.so.0", third, fourth, second)
    lines = run_both_ways(job, build("lookalike.c"), *plugins, disable=disable).stdout.splitlines()
    assert len(lines) == 100 and lines[0] == f"cuInit {2**40 + 100055} 0.125 12"
    assert [int(line.split()[1]) % 10 for line in lines[::20]] == [1, 2, 3, 4, 2]
    assert not job.logs.exists()


@pytest.mark.parametrize("disable", ["off", "on"])
def test_each_of_two_drivers_gets_its_own_callers(job, disable):
    """Each driver fails once, so one that got both calls would let the second pass."""
    users = [
        build_library("cuda_steps.c", f"libuser{n}.so", *linked_to(cuda.driver(f"libcuda{n}.so")), "-Wl,-z,lazy")
        for n in (1, 2)
    ]
    script = f"""import ctypes, os
libc = ctypes.CDLL(None)
libc.dlopen.restype = ctypes.c_void_p
for path in {[bytes(user) for user in users]}:
    user = ctypes.CDLL(None, handle=libc.dlopen(path, os.RTLD_LAZY))
    user.main(2, (ctypes.c_char_p * 2)(b"", b"init"))"""
    process = run_both_ways(job, sys.executable, "-c", script, env={"FAKE_CUDA_FAIL": "cuInit:100:1"}, disable=disable)
    assert cuda.results(process, "init") == [100, 100]
    assert cuda.counts(job) == ({} if disable == "on" else {"cuInit": [2, 2]})
