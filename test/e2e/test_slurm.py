"""Jobs under a real Slurm, on two hosts."""

import shlex

import pytest
from cluster import Cluster
from harness import COMMAND, LIBRARY, MPICH, OPEN_MPI, frames_of, line_of, verdicts, wait_for
from slurm import Slurm

ABORT = {"timeout": "3s", "action": "abort", "grace": "1s"}
PRELOAD = f"--export=ALL,LD_PRELOAD={LIBRARY}"


@pytest.fixture
def slurm(job):
    return Slurm(Cluster(job, 2))


@pytest.fixture
def program():
    return OPEN_MPI.build("hosts.c")


def jobs(job):
    return sorted(path.name for path in job.logs.iterdir())


def line(*words):
    return shlex.join(map(str, words))


def assert_rank_3_lags(job, *path):
    report = job.report(*path)
    assert verdicts(report)[0] == ("straggler", [3])
    assert report["size"] == 4
    assert "lag_behind" in dict(frames_of(report, 3))
    assert ("main", line_of("hosts.c", "the last barrier")) in frames_of(report, 0)


@pytest.mark.parametrize(
    "command",
    [("srun", PRELOAD, "-N2", "-n4"), ("srun", "-N2", "-n4", COMMAND, "run", "--")],
    ids=["bare-library", "run-for-each-rank"],
)
def test_a_step_is_named_as_slurm_names_it_and_abort_ends_it(job, slurm, program, command):
    srun = slurm.start(*command, program, "lag", 3, **ABORT).wait(90)

    assert srun.status == 124
    slurm.cluster.wait_until_gone("hosts")
    assert jobs(job) == ["1.0"]
    assert {record["host"] for record in job.records("node")} == {"node1", "node2"}
    assert {record["launcher"] for record in job.records("start")} == {"slurm"}
    assert_rank_3_lags(job)


def test_two_steps_of_one_job_log_apart(job, slurm, program):
    script = f"{line('srun', PRELOAD, program, 'healthy')}; {line('srun', PRELOAD, program, 'lag', 3)}"
    number = slurm.submit(script, **ABORT)

    assert slurm.wait_until_over(number) == "FAILED"
    assert jobs(job) == [f"{number}.0", f"{number}.1"]
    assert verdicts(job.report(job.logs / f"{number}.0")) == []
    assert_rank_3_lags(job, job.logs / f"{number}.1")


def test_run_in_a_batch_script_reaches_ranks_despite_export_none_and_reports_each_step(job, slurm, program):
    steps = f"{line('srun', program, 'healthy')}; {line('srun', program, 'lag', 3)}"
    run = line(COMMAND, "run", "--timeout", "3s", "--abort", "--", "sh", "-c", steps)
    needed = slurm.environment | {"HANGTRAP_GRACE": "1s"}
    exports = line("export", *(f"{name}={value}" for name, value in needed.items()))
    number = slurm.submit(f"{exports}; {run}", "--export=NONE")

    assert slurm.wait_until_over(number) == "FAILED"
    first, second = jobs(job)
    assert first.startswith(f"{number}-") and second == first + ".2"
    assert_rank_3_lags(job, job.logs / second)
    assert f"job {first}:" in slurm.output() and "lag_behind" in slurm.output()


def test_run_reaches_ranks_past_every_narrow_export_list_and_keeps_the_list(job, slurm):
    show = ("/bin/sh", "-c", 'echo "$LD_PRELOAD|$HANGTRAP_TIMEOUT|$KEPT|$LOST|$0"', "--export=NONE")
    for variables, options, kept in [
        ({"SRUN_EXPORT_ENV": "NONE"}, (), ""),
        ({"SRUN_EXPORT_ENV": "KEPT", "SLURM_EXPORT_ENV": "ALL"}, (), "yes"),
        ({}, ("-p", "all", "--export=KEPT=1,NONE,LOST"), "1"),
        ({}, ("--mpi", "none", "--export", "LD_PRELOAD=libm.so.6"), ""),
    ]:
        environment = {"KEPT": "yes", "LOST": "yes"} | variables
        seen = slurm.ask(COMMAND, "run", "--timeout", "7s", "srun", "-n1", *options, *show, env=environment)
        own = "libm.so.6:" if "--mpi" in options else ""
        assert seen == f"{own}{LIBRARY}|7s|{kept}||--export=NONE"


@pytest.mark.parametrize(
    "mpi, options",
    [(OPEN_MPI, "--allow-run-as-root --bind-to none"), (MPICH, "-genv UCX_TLS tcp,self -genv UCX_NET_DEVICES eth0")],
    ids=["openmpi", "mpich"],
)
def test_mpirun_in_a_batch_job_has_its_own_ranks_though_slurm_starts_its_daemons(job, slurm, mpi, options):
    mpirun = [mpi.tool("mpirun"), *options.split(), mpi.build("hosts.c"), "lag", 3]
    number = slurm.submit(line(COMMAND, "run", "--", *mpirun), "--ntasks-per-node=2", **ABORT)

    assert slurm.wait_until_over(number) == "FAILED"
    assert len(jobs(job)) == 1
    assert {record["host"] for record in job.records("node")} == {"node1", "node2"}
    assert {record["launcher"] for record in job.records("start")} == {"hydra" if mpi.hydra else "openmpi"}
    assert_rank_3_lags(job)


@pytest.mark.parametrize("end, state", [("scancel", "CANCELLED"), ("wall-time", "TIMEOUT")])
def test_a_job_that_slurm_ends_before_any_timeout_still_says_where_it_was(job, slurm, program, end, state):
    number = slurm.submit(line("srun", PRELOAD, program, "lag", 3), "--time=10", timeout="1h")
    wait_for(lambda: "running" in slurm.output(), "the job to start", 90)
    # The shortest limit that sbatch takes is a minute.
    slurm.ask(*(["scancel", number] if end == "scancel" else ["scontrol", "update", f"job={number}", "EndTime=now+2"]))

    assert slurm.wait_until_over(number, 150) == state
    assert {record["rank"] for record in job.records("signal")} == {0, 1, 2, 3}
    assert not job.records("stall")
    text = job.hangtrap("report").stdout
    assert "SIGTERM" in text and "lag_behind" in text and "MPI_Barrier" in text
