"""Idle workers that spin hide no hang, and workers that compute still excuse a thread that polls."""

import subprocess

import pytest
from harness import MPICH, OPEN_MPI
from mpi_support import PATIENCE, first, start

ACTIVE = {"OMP_WAIT_POLICY": "active", "OMP_PROC_BIND": "false", "GOMP_SPINCOUNT": "infinite"}
ABORT = {"timeout": "1500ms", "action": "abort", "grace": "500ms"}


def openmp_program(runtime):
    """LLVM's runtime also has the entry points that GCC calls."""
    library = {"libgomp": "-lgomp", "libomp": "-l:libomp.so.5"}[runtime]
    return MPICH.build("mpi/openmp_workers.c", "-fopenmp", "-Wl,--as-needed", library)


@pytest.mark.parametrize("runtime", ["libgomp", "libomp"])
def test_an_idle_openmp_worker_that_spins_hides_no_hang(job, runtime):
    assert start(job, MPICH, 2, openmp_program(runtime), "idles", env=ACTIVE, **ABORT).wait(PATIENCE).status == 124
    assert first(job.report()) == ("straggler", [1])
    assert job.report()["findings"][0]["location"]["function"] == "never_ready"


def test_a_worker_that_computes_in_short_tasks_still_counts(job):
    process = start(job, MPICH, 2, openmp_program("libgomp"), "works", env=ACTIVE, **ABORT)
    with pytest.raises(subprocess.TimeoutExpired):
        process.popen.wait(4)
    (job.directory / "go").touch()
    assert process.wait(PATIENCE).status == 0
    assert not [stall for stall in job.records("stall") if stall["call"] == "MPI_Test"]


def test_looking_for_idle_workers_cuts_no_sleep_short(job):
    program = OPEN_MPI.build("mpi/napping_worker.c", "-fopenmp")
    assert job.run(*OPEN_MPI.command(1, program), timeout="2s", limit=PATIENCE).stdout == "0\n"


def test_a_starpu_task_that_never_ends_is_named(job):
    flags = subprocess.check_output(["pkg-config", "--cflags", "--libs", "starpumpi-1.3"], text=True).split()
    program = OPEN_MPI.build("mpi/starpu.c", *flags, base_flags=["-g", "-O1"])
    job.env |= {"STARPU_HOME": job.directory, "STARPU_NCPU": 2, "STARPU_NOPENCL": 0, "STARPU_WORKERS_NOBIND": 1}
    apart = ["sh", "-c", 'STARPU_HOSTNAME=$$ exec "$0"']  # ranks that calibrate into one file crash
    process = start(job, OPEN_MPI, 2, *apart, program, timeout="3s", action="abort", grace="500ms")
    assert process.wait(PATIENCE).status == 124
    assert first(job.report()) == ("straggler", [1])
    assert job.report()["findings"][0]["location"]["function"] == "converge"
    assert "converge" in "".join(job.hangtrap("report").stdout.splitlines()[:24])
