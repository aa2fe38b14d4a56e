"""The shim exports calls that an MPI may lack. A program that tests weak references to them must still work."""

import re
import subprocess
import sys

import pytest
from harness import MPICH, MPICH_5, OPEN_MPI, OPEN_MPI_5, PROGRAMS, ROOT, build_library, conda_prefix
from mpi_support import PATIENCE, first, on, open_stalls, start, wait_until_hung

WHEELS = ROOT / "build/wheels"


@pytest.mark.parametrize(**on([OPEN_MPI, OPEN_MPI_5, MPICH]))
def test_a_program_that_prefers_newer_calls_gets_the_same_results(job, mpi):
    command = mpi.command(3, mpi.build("mpi/weak.c", "-O0"))
    plain, *others = (job.run(*command, limit=PATIENCE, **way) for way in ({"shim": False}, {}, {"disable": "on"}))
    lines = sorted(plain.stdout.splitlines())
    assert len(lines) == 3 * 20 and "1 Gatherv 0: 200 201 202 -1 100 101 -1 -1 0 -1 -1 -1" in lines
    for process in others:
        assert (process.status, sorted(process.stdout.splitlines())) == (0, lines)
        assert "hangtrap" not in process.stderr
    assert len(job.records("mpi_finalize")) == 3


def test_a_call_that_nothing_can_stand_in_for_is_an_mpi_error_and_says_why(job):
    process = job.run(*OPEN_MPI.command(1, OPEN_MPI.build("mpi/weak.c", "-O0"), "partitioned"), limit=PATIENCE)
    assert process.status == 52  # MPI_ERR_UNSUPPORTED_OPERATION
    assert "MPI_Psend_init was called, but no library that is loaded defines it" in process.stderr


def test_the_first_call_leaves_alone_a_library_that_is_being_relocated(job):
    plugin = build_library("mpi/slow_relocation.c", "libslow.so", "-DPLUGIN", "-fno-plt", "-Wl,-z,relro")
    program = OPEN_MPI.build("mpi/slow_relocation.c", "-rdynamic", "-ldl")
    assert job.run(*OPEN_MPI.command(1, program, plugin), limit=PATIENCE).status == 0
    assert job.records("mpi_finalize")


@pytest.mark.parametrize(**on([OPEN_MPI, OPEN_MPI_5, MPICH_5]))
def test_the_mpi4py_wheel_behaves_the_same_and_is_watched(job, mpi):
    if not (WHEELS / "mpi4py").is_dir():
        pytest.skip("`tools/bootstrap ci` installs mpi4py's wheel")
    job.env |= {"PYTHONPATH": WHEELS, "MPI4PY_MPIABI": "mpich" if mpi.hydra else "openmpi"}
    libraries = [f"LD_LIBRARY_PATH={conda_prefix(mpi.conda)}/lib"] if mpi.conda else []
    script = ["env", *libraries, sys.executable, PROGRAMS / "mpi/wheel.py"]
    plain = job.run(*mpi.command(2, *script), shim=False, limit=PATIENCE).stdout
    assert "Iallgatherv [2, 4, 1, 3]" in plain
    assert ("a large count [" if mpi.hydra else "a large count fails with MPI_ERR_ARG") in plain
    assert ("Isendrecv is missing" in plain) == (mpi is OPEN_MPI)

    process = start(job, mpi, 2, *script, env={"HANG": 1})
    wait_until_hung(job, 2, process)
    process.kill()
    assert process.stdout.replace("started\n", "") == plain
    waits = [stall["calls"][0] for stall in open_stalls(job.records())]
    assert [(call["name"], call["args"]["tag"], call["args"]["bytes"]) for call in waits] == [("MPI_Recv", 9, 8)] * 2
    assert first(job.report()) == ("deadlock", [0, 1])


def test_the_wide_arguments_of_every_large_count_call_agree_with_the_real_header():
    source = (ROOT / "shim/api/mpi/forward.c").read_text()
    families = re.findall(r'\{"(\w*)", "([.a-z]*)"\}', source)
    header = subprocess.check_output([MPICH.tool("mpicc"), "-E", "-include", "mpi.h", "-xc", "/dev/null"], text=True)
    declared = dict(re.findall(r"\bint\s+(MPI_\w+)\s*\(([^;]*?)\)", header))
    names = re.findall(r"(?m)^HT_CALL\((\w+),(?:\s+\w+,){4}\s+1,", (ROOT / "shim/api/mpi/calls.def").read_text())
    assert len(names) > 100

    def letter(narrow, wide):
        differs = re.search(r"\bint\b", narrow) and re.search("MPI_Count|MPI_Aint", wide)
        return "." if not differs or "*" in wide else "array" if "[" in wide else "n"

    for name in names:
        expected = "".join(map(letter, declared[name].split(","), declared[f"{name}_c"].split(","))).rstrip(".")
        letters = next(letters for part, letters in families if part in name.lower())
        assert (name, re.sub("[^.n]", "array", letters)) == (name, expected)
