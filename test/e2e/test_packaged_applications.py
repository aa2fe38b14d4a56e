"""Debian's stripped applications, each with one rank blocked on a FIFO: the first screen names its own function."""

import os
import shutil
from pathlib import Path

import pytest
from harness import ABORT_SOON, OPEN_MPI, verdicts

LAMMPS_INPUT = """
lattice fcc 0.8
region box block 0 4 0 4 0 4
create_box 1 box
create_atoms 1 box
mass 1 1
pair_style lj/cut 2.5
pair_coeff 1 1 1 1
dump 1 all atom 10 dump.%
run 20
"""
GROMACS_FILES = {
    "topol.top": "[defaults]\n1 2\n[atomtypes]\nAR 40 0 A 0.34 1\n[moleculetype]\nAR 0\n[atoms]\n1 AR 1 AR AR 1 0\n"
    "[system]\nargon\n[molecules]\nAR 2\n",
    "conf.gro": "argon\n2\n    1AR      AR    1   1.000   1.000   1.000\n    2AR      AR    2   4.000   4.000   4.000\n"
    "6 6 6\n",
    "grompp.mdp": "nsteps = 10\n",
}
H5PY_SCRIPT = """import h5py
from mpi4py import MPI

def load_part(rank):
    if rank == 1:
        h5py.File("part.1", "r")
    return rank

with h5py.File("whole.h5", "w", driver="mpio", comm=MPI.COMM_WORLD) as whole:
    whole.create_dataset("x", (2,), dtype="i")[MPI.COMM_WORLD.rank] = load_part(MPI.COMM_WORLD.rank)
"""


def first_screen(job, fifo, culprit, *command, env=None):
    """Runs two ranks, and returns the first 24 lines of the report and the report as JSON."""
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed; tools/bootstrap ci installs it")
    os.mkfifo(job.directory / fifo)
    polite = {"OMPI_MCA_mpi_yield_when_idle": 1}
    process = job.run(*OPEN_MPI.command(2, *command), env=polite | (env or {}), limit=120, **ABORT_SOON)
    assert process.status == 124, process.stderr
    report = job.report()
    assert verdicts(report)[0] == ("straggler", [culprit])
    screen = "\n".join(job.hangtrap("report", env={"LC_ALL": "C.UTF-8"}).stdout.splitlines()[:24])
    assert f"Cause (likely): rank {culprit} on " in screen and fifo in screen and "\n      …\n" in screen
    assert "+0x" not in screen.partition("Where the ranks are")[0]
    return screen, report


def test_lammps(job):
    (job.directory / "in.lj").write_text(LAMMPS_INPUT)
    screen, report = first_screen(job, "dump.1", 1, "/usr/bin/lmp", "-in", "in.lj")
    assert "uses in LAMMPS_NS::Dump::openfile," in screen
    location = {"function": "LAMMPS_NS::Dump::openfile()", "file": None, "line": None}
    assert report["findings"][0]["location"] == location
    assert any("liblammps" in note and "debug package" in note for note in report["notes"])


def test_gromacs(job):
    for name, text in GROMACS_FILES.items():
        (job.directory / name).write_text(text)
    if shutil.which("/usr/bin/gmx"):
        assert job.run("/usr/bin/gmx", "grompp", shim=False).status == 0
    command = "/usr/bin/gmx_mpi", "mdrun", "-ntomp", 1
    screen, report = first_screen(job, "confout.gro", 0, *command, env={"GMX_MAXBACKUP": -1})
    assert "uses in gmx_ffopen," in screen and "libgromacs" in screen
    assert report["findings"][0]["location"]["function"].startswith("gmx_ffopen")


def test_parallel_h5py(job):
    if not any(Path("/usr/lib/python3/dist-packages").glob("h5py/_debian_h5py_mpi")):
        pytest.skip("parallel h5py is not installed; tools/bootstrap ci installs it")
    script = job.directory / "gather.py"
    script.write_text(H5PY_SCRIPT)
    screen, report = first_screen(job, "part.1", 1, "/usr/bin/python3", script)
    assert 'gather.py:6   | h5py.File("part.1", "r")' in screen and "libhdf5" in screen
    assert report["findings"][0]["location"] == {"function": "load_part", "file": str(script), "line": 6}
