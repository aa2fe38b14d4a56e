"""The test driver, programs for it, and the CUDA Toolkit."""

import os
import re
import shutil
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, build, build_library, linked_to

_TABLE = (ROOT / "shim/api/cuda/calls.def").read_text()
ROWS = re.findall(r"^HT_CALL\((\w+), (\w+), (\w+), (\w+),", _TABLE, re.MULTILINE)


def driver(soname="libcuda.so.1", *more_flags, **options):
    """Returns the test driver; fake_cuda.c says how to steer it."""
    flags = (PROGRAMS / "fake_cuda_work.c", "-Wl,-Bsymbolic", f"-Wl,--version-script={PROGRAMS / 'fake_cuda.map'}")
    return build_library("fake_cuda.c", soname, *flags, *more_flags, **options)


def runtime(soname="libcudart.so.13", **options):
    rpath = f"-Wl,-rpath,{driver(**options).parent}"
    return build_library("fake_cudart.c", soname, "-Wl,-Bsymbolic,--default-symver", rpath, **options)


def steps(**options):
    """Returns the program that makes the calls that its arguments name; see cuda_steps.c."""
    libraries = (*linked_to(driver(**options)), *linked_to(runtime(**options)))
    return build("cuda_steps.c", "-fno-optimize-sibling-calls", *libraries, **options)


def results(process, step):
    """Returns what each taking of a step of that program gave."""
    return [int(line.split()[1]) for line in process.stdout.splitlines() if line.startswith(step + " ")]


def counts(job):
    """Returns [count, failed] for each call that the job's ended processes made."""
    totals = {}
    for record in job.records("exit"):
        for name, pair in record.get("calls", {}).items():
            totals[name] = [old + new for old, new in zip(totals.get(name, [0, 0]), pair)]
    return totals


def ucx_flags(prefix):
    """Returns the flags that have patchers.c use the libucm under a prefix."""
    libraries = (f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib,--no-as-needed", "-lucm", "-lucs")
    return ["-DWITH_UCX", "-isystem", prefix / "include", *libraries]


def patch_events(process):
    """Returns how many events that program saw of each route."""
    return [int(count) for count in re.findall(r"result 0, (\d+) events", process.stdout)]


def toolkit():
    """Returns the CUDA Toolkit's directory, or skips the test."""
    nvcc = shutil.which("nvcc")
    home = os.environ.get("CUDA_HOME") or (nvcc and Path(nvcc).resolve().parent.parent)
    if not home:
        pytest.skip("no CUDA Toolkit: set CUDA_HOME, or put nvcc on PATH")
    return Path(home)


def toolkit_file(name):
    """Returns the path of one of the toolkit's headers or libraries."""
    places = ("include", "lib64", "lib", "targets/*/include", "targets/*/lib", "lib/*-linux-gnu")
    found = [path for place in places for path in toolkit().glob(f"{place}/{name}")]
    assert found, f"the CUDA Toolkit in {toolkit()} has no {name}"
    return found[0]


def nvcc(source, *flags, name=None):
    """Builds a program for this machine's GPU."""
    base_flags = ["-g", "-arch=native", "-D_GNU_SOURCE", "-Xlinker", f"-rpath={toolkit_file('libcudart.so').parent}"]
    return build(source, *flags, compiler=toolkit() / "bin/nvcc", base_flags=base_flags, name=name)


def include_flags():
    return ["-isystem", toolkit_file("cuda.h").parent]


def runtime_flags(linking="static"):
    """Returns the flags that build a C program with the real runtime."""
    if linking == "static":
        return [*include_flags(), toolkit_file("libcudart_static.a"), "-lstdc++", "-ldl", "-lrt"]
    return [*include_flags(), *linked_to(toolkit_file("libcudart.so"))]
