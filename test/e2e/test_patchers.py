"""Libraries that patch the driver's code to hear of allocations see the same events with the shim as without."""

import cuda_support as cuda
import pytest
from harness import build, conda_prefix, linked_to
from puppets import run_both_ways


def libraries():
    # -O0 gives it prologues that UCX can move. UCX swaps their first two bytes atomically, which some virtual
    # machines never finish if the two lie in different cache lines.
    driver = cuda.driver("libcuda.so.1", "-O0", "-falign-functions=16")
    return *linked_to(driver), *linked_to(cuda.runtime())


@pytest.mark.parametrize(("mode", "events"), [("bistro", [2, 2, 2, 2, 2, 1]), ("reloc", [2, 0, 0, 0, 2, 1])])
def test_ucx_hears_of_every_allocation(job, mode, events):
    program = build("patchers.c", *cuda.ucx_flags(conda_prefix("mpich")), *libraries())
    environment = {"UCX_MEM_CUDA_HOOK_MODE": mode, "UCX_MEM_LOG_LEVEL": "diag"}
    assert cuda.patch_events(run_both_ways(job, program, env=environment)) == events
    # In reloc mode UCX points the program's own references at the driver, past the shim.
    assert cuda.counts(job)["cuMemAlloc_v2"] == [6 if mode == "bistro" else 5, 0]


@pytest.mark.quick
def test_a_patch_on_what_dlsym_gives_sees_the_calls_of_every_route(job):
    assert cuda.patch_events(run_both_ways(job, build("patchers.c", *libraries()))) == [1, 1, 1, 1, 1, 0]
