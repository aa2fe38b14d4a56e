"""Generated MPI programs get the right first finding. `make check-generated` runs 200 of them."""

import os
import subprocess

from harness import Job, open_mpi_files_in
from mpi_generator import FAULTS, generate
from mpi_support import BOTH, PATIENCE, start, wait_until_hung

SEEDS = range(int(os.environ.get("FIRST_SEED", 0)), int(os.environ.get("END_SEED", len(FAULTS))))


def first_finding(directory, seed, program):
    mpi = BOTH[(seed + seed // len(FAULTS)) % len(BOTH)]
    directory.mkdir()
    (directory / "program.c").write_text(program.source)
    subprocess.run([mpi.tool("mpicc"), "-g", "program.c", "-o", "program"], cwd=directory, check=True)
    job = Job(directory, open_mpi_files_in(directory))
    try:
        if program.finding in ("", "fault"):
            job.run(*mpi.command(program.size, "./program"), limit=PATIENCE)
        else:
            process = start(job, mpi, program.size, "./program")
            wait_until_hung(job, program.size - (program.finding == "stopped-rank"), process)
            process.kill()
        findings = job.report()["findings"]
    finally:
        for process in job.processes:
            process.kill()
    return mpi, findings[0] if findings else {"id": "", "ranks": [], "confidence": ""}


def test_generated_programs_get_the_right_first_finding(tmp_path):
    wrong, falsely_certain = [], []
    for seed in SEEDS:
        program = generate(seed)
        mpi, found = first_finding(tmp_path / str(seed), seed, program)
        if (found["id"], found["ranks"]) != (program.finding, program.ranks):
            wrong.append(seed)
            print(
                f"seed {seed} on {mpi.name}, {program.fault}: expected {program.finding} {program.ranks}, got {found}"
            )
            if found["confidence"] == "certain" and not set(found["ranks"]) <= set(program.ranks):
                falsely_certain.append(seed)
    print(f"{len(SEEDS) - len(wrong)} of {len(SEEDS)} right; {len(falsely_certain)} wrong culprits called certain")
    assert not falsely_certain
    assert len(wrong) <= 0.02 * len(SEEDS)
