"""Who a process takes itself for under each launcher's environment, and a node with many of them."""

import pytest
from cluster import lone_rank
from harness import ABORT_SOON, frames_of, line_of, verdicts

BATCH = {"SLURM_JOB_ID": 77, "SLURM_PROCID": 0, "SLURM_NTASKS": 2}
STEP = BATCH | {"SLURM_STEP_ID": 1, "SLURM_PROCID": 1}
FLUX = {"FLUX_TASK_RANK": 5, "FLUX_JOB_SIZE": 8, "FLUX_JOB_ID": "f2Xy"}

# The variables are those that each launcher documents; these launchers themselves do not run here.
LAUNCHES = {
    "pmix": ({"PMIX_RANK": 5, "PMIX_NAMESPACE": "prte-n1-9@1"}, ("pmix", 5, 0, "pmix-prte-n1-9@1")),
    "flux": (FLUX | {"PMI_RANK": 5, "PMI_SIZE": 8}, ("flux", 5, 8, "flux-f2Xy")),
    "flux-in-a-slurm-step": (STEP | FLUX, ("flux", 5, 8, "77-flux-f2Xy")),
    "pals": (
        {"PALS_RANKID": 5, "PMI_RANK": 5, "PMI_SIZE": 8, "PALS_APID": "6f-1c", "PBS_JOBID": "31.pbs"},
        ("pals", 5, 8, "31.pbs-pals-6f-1c"),
    ),
    "srun-with-pmix": (STEP | {"PMIX_RANK": 1, "PMIX_NAMESPACE": "slurm.pmix.77.1"}, ("slurm", 1, 2, "77.1")),
}


@pytest.mark.parametrize("name", LAUNCHES)
def test_rank_size_and_job_come_from_the_innermost_launcher(job, name):
    environment, expected = LAUNCHES[name]
    assert job.run(lone_rank(), env=environment).status == 0

    (start,), (directory,) = job.records("start"), job.logs.iterdir()
    assert (start["launcher"], start["rank"], start.get("size", 0), directory.name) == expected


@pytest.mark.parametrize("environment", [BATCH, {"PMIX_RANK": "-1"}, {"PALS_RANKID": "five"}], ids=str)
def test_a_batch_script_or_a_bad_rank_makes_no_launcher(job, environment):
    assert job.run(lone_rank(), env=environment).status == 0

    (start,) = job.records("start")
    assert (start.get("launcher"), start["rank"], start["size"]) == (None, 0, 1)


def test_one_stall_among_256_processes_gets_all_stacks_and_ends_all(job):
    def start(rank, mode):
        environment = {"FLUX_TASK_RANK": rank, "FLUX_JOB_SIZE": 256, "FLUX_JOB_ID": job.directory.parent.name}
        return job.start(lone_rank(), mode, env=environment, **ABORT_SOON | {"grace": "5s"})

    idle = [start(rank, "idle") for rank in range(255)]
    job.wait_for_records("start", 255, 120)
    processes = [*idle, start(255, "stall")]

    assert {process.wait(90).status for process in processes} == {124}
    report = job.report()
    assert verdicts(report) == [("stall", [255])]
    assert ("main", line_of("lone_rank.c", "the stall")) in frames_of(report, 255)
    assert all("idle_outside" in dict(frames_of(report, rank)) for rank in range(255))
    assert len(list(job.logs.glob("*/*"))) <= 6
    job.processes.clear()  # all have ended, and have nothing to show
