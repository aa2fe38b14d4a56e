"""Logs with files missing or joined, and what the library itself left out."""

import shutil

import pytest
from harness import ABORT_SOON, build, verdicts
from made_logs import MadeJob, call


@pytest.fixture
def logs(job):
    """Rank 2, on node1, never reaches the MPI_Allreduce in which the others stall."""
    made = MadeJob(job, ["node0", "node0", "node1", "node1"], settings={"HANGTRAP_HEARTBEAT": "10s"})
    allreduce = call("MPI_Allreduce", "mpi", comm="1", number=1) | {"seconds": 60}
    for rank in range(4):
        made.log(rank, 1, "mpi_init", size=4, flavour="openmpi")
        thread = {"tid": 100 + rank, "main": True, "states": "SSS", "calls": [], "outside": 60}
        if rank != 2:
            thread |= {"calls": [allreduce], "stalled": True}
            made.log(rank, 61, "stall", tid=100 + rank, call="MPI_Allreduce", calls=[allreduce], seconds=60, round="r")
        history = {"1": "0" if rank == 2 else "1 Allreduce"}
        made.log(rank, 62, "snapshot", round="r", reason="stall", interval=0.1, collectives=history, threads=[thread])
    for host in "node0", "node1":
        made.write_state("MPI_Allreduce", host).rename(made.directory / f"{host}.state")
        (made.directory / f"{host.encode().hex()}.jsonl").rename(made.directory / f"{host}.jsonl")
    return made.directory


def join(logs, pattern, name, keep=False):
    paths = sorted(logs.glob(pattern))
    (logs / name).write_bytes(b"".join(path.read_bytes() for path in paths))
    for path in [] if keep else paths:
        path.unlink()


@pytest.mark.parametrize("pattern, name", [("*.jsonl", "all.jsonl"), ("*.state", "all.state"), ("*", "all.jsonl")])
def test_joined_files_give_the_same_report(job, logs, pattern, name):
    expected = job.report(logs)
    assert expected["findings"][0]["summary"].startswith("rank 2 on node1 never reached")
    join(logs, pattern, name)
    assert job.report(logs) == expected


def test_a_joined_copy_beside_the_originals_counts_once(job, logs):
    expected = job.report(logs)
    join(logs, "*.jsonl", "all.jsonl", keep=True)
    report = job.report(logs)
    assert report["skipped"] == [f"node{n}.jsonl: a second log of node{n}" for n in (0, 1)]
    assert [report[key] for key in ("hosts", "findings", "groups")] == [2, expected["findings"], expected["groups"]]


def test_a_file_of_another_job_is_left_out(job, logs):
    other = MadeJob(job, ["node7"] * 8, name="other")
    other.fault(2, 5)
    shutil.copy(next(other.directory.iterdir()), logs / "node7.jsonl")
    report = job.report(logs)
    assert (report["size"], verdicts(report)) == (4, [("straggler", [2])])
    assert report["skipped"] == ["node7.jsonl: the log of node7, which belongs to job other"]


def test_a_missing_events_file_blames_no_rank_and_no_host(job, logs):
    (logs / "node1.jsonl").unlink()
    assert verdicts(job.report(logs)) == [("missing-ranks", [])]
    text = job.hangtrap("report", logs).stdout
    assert "log files are missing" in text and "node1.jsonl" in text and "is up" not in text


def test_states_alone_do_not_pass_for_a_healthy_job(job, logs):
    for path in logs.glob("*.jsonl"):
        path.write_text("")
    assert verdicts(job.report(logs)) == [("missing-ranks", [])]


def test_ranks_without_logs_do_not_hide_the_straggler(job, logs):
    for path in logs.glob("node0.*"):
        path.unlink()
    report = job.report(logs)
    assert verdicts(report) == [("straggler", [2])]
    assert any("ranks 0-1" in note and "files are missing" in note for note in report["notes"])


def test_a_missing_state_file_is_mentioned(job, logs):
    (logs / "node1.state").unlink()
    report = job.report(logs)
    assert verdicts(report) == [("straggler", [2])]
    assert "State files are missing, with their last heartbeats: node1.state." in report["notes"]


def test_a_healthy_job_says_which_ranks_it_knows_nothing_of(job):
    made = MadeJob(job, ["a", "a", "b", "b"])
    for rank in range(4):
        made.log(rank, 9, "exit", code=0)
    max(made.directory.iterdir()).unlink()
    report = job.report()
    assert report["findings"] == [] and report["summary"].endswith("ended; no log of 2 ranks")
    assert any("ranks 2-3" in note and "files are missing" in note for note in report["notes"])


@pytest.mark.parametrize(
    "apart, counted, summary, note",
    [
        (
            2,
            {"unlogged_stalls": 7, "longest_unlogged": 4.0},
            "at least 20",
            "7 stalls of rank 0. The longest lasted 4s",
        ),
        (2, {}, "at least 20", "later ones were not logged"),
        (400, {}, "from 20", "got over 20 stalls; these are the longest 3"),
    ],
    ids=["counted", "first-release", "within-the-ration"],
)
def test_a_rationed_count_of_stalls_does_not_pass_for_exact(job, apart, counted, summary, note):
    made = MadeJob(job, ["a"])
    for number in range(20):
        made.stall(0, number * apart, f"r{number}", seconds=0.3)
        made.recover(0, number * apart + 1, seconds=0.6)
    made.log(0, 21 * apart, "exit", code=0, **counted)
    report = job.report()
    assert f"{summary} stalls" in report["summary"] and note in " ".join(report["notes"])


def test_a_cut_stack_ends_in_an_ellipsis_and_is_mentioned(job):
    job.run(build("user_frames.c"), "deep", 400, **ABORT_SOON)
    report = job.report()
    assert any("too deep" in note for note in report["notes"]) and report["groups"][0]["cut"]
    text = job.hangtrap("report", "--all", env={"LC_ALL": "C.UTF-8"}).stdout
    assert "Where the ranks are\n  … > " in text and "\n      …\n" in text.partition("Whole stacks")[2]


@pytest.mark.parametrize("depth, cut", [(95, False), (96, True)])
def test_the_first_release_cut_stacks_at_96_frames(job, depth, cut):
    made = MadeJob(job, ["a"])
    made.append(0, {"type": "stack", "id": "5", "frames": " ".join(["1000"] * depth)})
    made.snapshot(0, 1, "d", reason="dump", stack="5")
    assert any("too deep" in note for note in job.report()["notes"]) == cut
