"""Whole programs, timed with and without the shim. Runs differ by several percent, so it takes many pairs."""

import os
import re
import shutil
from pathlib import Path
from typing import NamedTuple

from harness import OPEN_MPI_UCX
from measure import Estimate, Result, medians, paired, percents, seconds_of, succeeded

FEWEST_PAIRS = 6  # that bound a median with 95% confidence


class Run(NamedTuple):
    seconds: float
    output: str


def compare(job, repeats, argv, output):
    """Returns the runs without the shim, those with it, and the number of the latter whose report has a finding."""
    first, second = (sorted(os.sched_getaffinity(0)) * 2)[:2]
    # A core for each rank, as batch systems arrange it; the shim's threads then have to share that.
    bind = f'exec taskset -c $((OMPI_COMM_WORLD_RANK ? {second} : {first})) "$@"'
    command, accused = OPEN_MPI_UCX.command(2, "sh", "-c", bind, "sh", *argv), []

    def run(shim):
        seconds = seconds_of(job, *command, shim=shim, env={"GMX_MAXBACKUP": -1})
        text = (job.directory / output).read_text()
        (job.directory / output).unlink()
        if shim:
            assert job.records("start"), f"the shim saw nothing of {argv[0]}"
            accused.append(bool(job.report()["findings"]))
            shutil.rmtree(job.logs)
        return Run(seconds, text)

    run(shim=False)  # to warm up
    return *paired(max(repeats, FEWEST_PAIRS), run), sum(accused)


def results(name, plain, watched, accused, outcome, remark=""):
    times = [[run.seconds for run in runs] for runs in (plain, watched)]
    detail = f"{medians(*times, 's')}, {len(plain)} pairs{remark}"
    yield Result(f"{name}, whole run", Estimate.median_of(percents(*times)), "%", None, detail)
    usual = {outcome(run.output) for run in plain}
    wrong = sum(outcome(run.output) not in usual for run in watched) + accused
    yield Result(f"{name}, other results or findings", Estimate(wrong), "", 0)


def hpcc(job, repeats):
    settings = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    settings = re.sub(r"(?m)^\d+( +Ps)", r"1\1", re.sub(r"(?m)^\d+( +Ns)", r"2000\1", settings))
    (job.directory / "hpccinf.txt").write_text(settings)

    def verdicts(output):
        found = re.findall(r"(?m)^(?:Success|\w+_Errors|PTRANS_residual)=.*", output)
        assert "Success=1" in found
        return tuple(found)

    def random_access(runs):
        """It tests a request after each update of 8 bytes, and so is where the shim shows most."""
        return [float(re.search(r"(?m)^MPIRandomAccess_time=(.*)", run.output)[1]) for run in runs]

    plain, watched, accused = compare(job, repeats, ["hpcc"], "hpccoutf.txt")
    part = Estimate.median_of(percents(random_access(plain), random_access(watched)))
    remark = f"; MPIRandomAccess alone {part.value:.1f} ± {part.noise:.1f} %"
    return results("hpcc", plain, watched, accused, verdicts, remark)


def gromacs(job, repeats):
    def gmx(*arguments):
        succeeded(job.run("gmx", *arguments, shim=False))

    topology = '#include "oplsaa.ff/forcefield.itp"\n#include "oplsaa.ff/spce.itp"\n[system]\nwater\n[molecules]\n'
    (job.directory / "topol.top").write_text(topology)
    (job.directory / "grompp.mdp").write_text("nsteps=1000\ndt=0.001\ncoulombtype=PME\ngen-vel=yes\ngen-seed=1\n")
    gmx("solvate", "-cs", "spc216.gro", "-box", 3.5, "-o", "conf.gro", "-p", "topol.top")
    gmx("grompp")
    argv = ["gmx_mpi", "mdrun", "-ntomp", 1, "-pin", "off", "-reprod", "-dlb", "no", "-notunepme"]
    return results("GROMACS", *compare(job, repeats, argv, "confout.gro"), outcome=str)
