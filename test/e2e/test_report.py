"""The report on real jobs: what it finds, and how it reads."""

import re
import signal

import cuda_support
import pytest
from harness import ABORT_SOON, MPICH, OPEN_MPI, frames_of, line_of, verdicts, wait_for

SOURCE = "report_job.c"
UTF8 = {"LC_ALL": "C.UTF-8"}


def start(job, mpi, *modes, ranks=3, **settings):
    process = job.start(*mpi.command(ranks, mpi.build(SOURCE), *modes), **settings)
    wait_for(lambda: process.stdout.count("ready") == ranks, "the ranks to start", 60)
    return process


def test_tree_merges_ranks_and_gives_each_its_own_line(job, mpi):
    start(job, mpi, "spin", ranks=4, **ABORT_SOON).wait()
    reduces, refines = line_of(SOURCE, "reduces"), line_of(SOURCE, "refines")

    text = job.hangtrap("report", env=UTF8).stdout
    assert re.match(r"job \S+: 4 ranks on 1 node, stalled for [\d.]+s, aborted by hangtrap\n", text)
    tree = text.split("Where the ranks are\n")[1].splitlines()
    assert tree[0] == "  main > step"
    assert re.fullmatch(rf"  ├─ {SOURCE}:{reduces}  MPI_Allreduce( > … > \w+)? +3 ranks  0,2-3", tree[1])
    assert re.fullmatch(rf"  └─ {SOURCE}:{refines}  refine_mesh.* 1 rank   1", tree[2])

    report = job.report()
    assert (report["format"], report["size"]) == (1, 4)
    assert ("step", refines) in frames_of(report, 1)
    waiting = [group for group in report["groups"] if group["call"] == "MPI_Allreduce"]
    assert sorted(rank for group in waiting for rank in group["ranks"]) == [0, 2, 3]
    for group in waiting:
        names = [frame["function"] for frame in group["frames"]]
        assert [name for name in names if name in ("MPI_Allreduce", "PMPI_Allreduce")] == ["MPI_Allreduce"]
        assert names[names.index("MPI_Allreduce") + 1 :][:2] == ["step", "main"]
    assert not [f for group in report["groups"] for f in group["frames"] if "libhangtrap" in (f["module"] or "")]
    assert "MPI_Allreduce" in job.hangtrap("report", "--all").stdout.split("Whole stacks")[1]


@pytest.mark.quick
def test_healthy_job_has_no_findings_and_no_tree(job):
    assert start(job, OPEN_MPI, "well").wait().status == 0
    shown = job.hangtrap("report")
    assert shown.status == 0
    assert re.match(r"job \S+: 3 ranks on 1 node, ended\n\nNo findings.\n", shown.stdout)
    assert "Where" not in shown.stdout


def test_stall_gives_the_call_and_its_callers_line(job):
    job.run(cuda_support.steps(), "init", "retain", "load", env={"FAKE_CUDA_HANG": "cuModuleLoad:sleep"}, **ABORT_SOON)
    report = job.report()
    assert verdicts(report) == [("stall", [0])]
    finding = report["findings"][0]
    assert "stalled in cuModuleLoadData" in finding["summary"]
    assert f"cuda_steps.c:{line_of('cuda_steps.c', '/* LOAD */')}" in finding["evidence"][0]
    assert "HANGTRAP_TIMEOUT_" in finding["advice"][0]
    assert "Cause not established: rank 0" in job.hangtrap("report").stdout


@pytest.mark.parametrize(
    ("mode", "marker", "words"), [("crash", "crashes", "got SIGSEGV"), ("abort", "aborts", "MPI_Abort with code 7")]
)
def test_fault_names_the_first_rank_and_not_those_killed_after_it(job, mpi, mode, marker, words):
    job.run(*mpi.command(3, mpi.build(SOURCE), mode))
    report = job.report()
    assert verdicts(report) == [("fault", [1])]
    assert f"{words} in step at {SOURCE}:{line_of(SOURCE, marker)}" in report["findings"][0]["summary"]
    assert ("step", line_of(SOURCE, marker)) in frames_of(report, 1)


def test_recovered_stall_is_kept_behind_the_crash_that_ended_the_job(job):
    process = start(job, OPEN_MPI, "sleep", "crash", timeout="1s")
    wait_for(lambda: {0, 1, 2} <= {record["rank"] for record in job.records("snapshot")}, "all stacks")
    (job.directory / "go").touch()
    process.wait()

    findings = job.report()["findings"]
    assert (findings[0]["id"], findings[0]["recovered"]) == ("fault", False)
    assert findings[-1]["recovered"]
    assert re.search(r"(?s)Cause \(certain\).*\nRecovered \(", job.hangtrap("report").stdout)


@pytest.mark.quick
def test_recovered_stall_alone_is_a_finding_with_its_stacks(job):
    process = start(job, MPICH, "sleep", timeout="1s")
    wait_for(lambda: {0, 1, 2} <= {record["rank"] for record in job.records("snapshot")}, "all stacks")
    (job.directory / "go").touch()
    assert process.wait().status == 0

    report = job.report()
    assert all(finding["recovered"] for finding in report["findings"]) and report["findings"]
    assert re.search(r"recovered from \d+ stalls?, ended$", report["summary"])
    assert ("step", line_of(SOURCE, "reduces")) in frames_of(report, 0)


def test_listener_is_a_note_and_no_finding(job):
    process = start(job, OPEN_MPI, "listen", ranks=2, timeout="5s")
    job.wait_for_records("stall")
    (job.directory / "go").touch()
    assert process.wait().status == 0
    report = job.report()
    assert report["findings"] == []
    assert f"listen_for_orders at {SOURCE}:{line_of(SOURCE, 'listens')}" in " ".join(report["notes"])


def test_job_ended_by_sigterm_before_any_stall_shows_where_it_was(job):
    program = MPICH.build(SOURCE)
    process = job.start(program, "listen").wait_for_output("ready")
    wait_for(lambda: any(job.logs.glob("*/*.state")), "the log")
    process.popen.send_signal(signal.SIGTERM)
    process.wait()

    shown = job.hangtrap("report")
    assert shown.status == 0
    assert "ended by SIGTERM" in shown.stdout
    assert re.search(r"Where the ranks are\n  main", shown.stdout)
    assert "main" in [function for function, _ in frames_of(job.report(), 0)]
