"""Logs as they really arrive, and the command line."""

import gzip
import json
import os
import re
import shutil

import pytest
from harness import COMMAND, verdicts
from made_logs import KEPT, MadeJob, copy_kept

HARMLESS = {
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "cr": lambda data: data.replace(b"\n", b"\r"),
    "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n \t\n\n"),
    "no last newline": lambda data: data.rstrip(),
    "nuls": lambda data: data.replace(b"\n", b"\n" + bytes(700), 3) + bytes(3 << 20),
    "lines run together": lambda data: data.replace(b"\n", b"", 3),
    "whole numbers with a point": lambda data: re.sub(rb'("(?:v|pid|rank|size)":\d+)', rb"\1.0", data),
    "unknown records": lambda data: data + b'{"v":1,"type":"novelty","what":[{}]}\n',
}
DAMAGE = {
    "cut short": b'{"v":1,"type":"stall","pid":1,"calls":[{"na',
    "not valid JSON": b"slurmstepd: error: Detected 1 oom-kill event\n",
    "not a hangtrap record": b"[1, 2]\n",
    "not UTF-8": b'{"v":1,"type":"note","text":"caf\xe9"}\n',
    "longer than 1 MiB": b'{"v":1,"type":"note","text":"' + b"x" * (40 << 20) + b'"}\n',
    "nested more than 32 deep": b'{"v":1,"type":"note","x":' + b"[" * 500_000 + b"\n",
    "its rank or pid is out of range": b'{"v":1,"type":"start","pid":1,"rank":2000000000}\n',
    "in a newer format": b'{"v":2,"type":"start"}\n',
}


@pytest.fixture
def logs(job):
    return copy_kept(job, "straggler")


def log_files(directory):
    return [*directory.glob("*.jsonl"), *directory.glob("*.state")]


@pytest.mark.parametrize(
    ("name", "first", "call"),
    [
        ("straggler", ("straggler", [1]), "MPI_Allreduce"),
        ("crash", ("fault", [1]), None),
        ("gpu", ("already-registered", [0]), "cuCtxSynchronize"),
    ],
)
@pytest.mark.quick
def test_logs_of_format_1_open_without_their_binaries(job, name, first, call):
    report = job.report(KEPT / name)
    assert verdicts(report)[0] == first
    assert report["skipped"] == []
    assert call in [group["call"] for group in report["groups"]]
    assert "not found here" in " ".join(report["notes"])


@pytest.mark.parametrize("change", HARMLESS)
def test_form_of_the_files_does_not_change_the_report(job, logs, change):
    expected = job.report()
    for path in log_files(logs):
        path.write_bytes(HARMLESS[change](path.read_bytes()))
    assert job.report() == expected


def test_gzipped_logs_read_the_same(job, logs):
    expected = job.report()
    for path in log_files(logs):
        path.with_name(path.name + ".gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    assert job.report() == expected


def test_cut_gzip_is_read_as_far_as_it_goes(job, logs):
    (path,) = logs.glob("*.jsonl")
    path.with_suffix(".jsonl.gz").write_bytes(gzip.compress(path.read_bytes())[:-60])
    path.unlink()
    report = job.report()
    assert verdicts(report)[0] == ("straggler", [1])
    assert "compressed data is damaged" in report["skipped"][-1]


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
@pytest.mark.parametrize("why", DAMAGE)
def test_bad_line_is_skipped_by_file_and_number_and_the_next_is_kept(job, logs, why, ending):
    expected = job.report()
    (path,) = logs.glob("*.jsonl")
    lines = [line + ending for line in path.read_bytes().splitlines()]
    at = next(number for number, line in enumerate(lines) if b'"snapshot"' in line)
    path.write_bytes(b"".join([*lines[:at], DAMAGE[why], *lines[at:]]))

    report = job.report()
    assert report["skipped"] == [f"{path.name}:{at + 1}: {why}"]
    assert (report["findings"], report["groups"]) == (expected["findings"], expected["groups"])
    assert f"Skipped {path.name}:{at + 1}: {why}." in job.hangtrap("report").stdout


@pytest.mark.parametrize("kind", ["stack", "module"])
def test_lost_definitions_are_noted(job, logs, kind):
    (path,) = logs.glob("*.jsonl")
    assert "records that define them" not in job.hangtrap("report").stdout
    path.write_text("".join(line for line in path.open() if f'"type":"{kind}"' not in line))
    assert "records that define them" in job.hangtrap("report").stdout


def test_much_damage_is_summed_up(job, logs):
    (path,) = logs.glob("*.state")
    path.write_bytes(path.read_bytes() + b"junk\n" * 10_000)
    assert job.report()["skipped"][5:] == [f"{path.name}: 9995 more lines"]


def test_state_file_alone_tells_where_the_ranks_were(job):
    MadeJob(job, ["a", "a"]).write_state("MPI_Allreduce").with_suffix(".jsonl").unlink()
    assert "(last seen: in MPI_Allreduce)" in job.hangtrap("report").stdout


def test_missing_host_leaves_the_size_and_shows_its_ranks_as_unlogged(job):
    made = MadeJob(job, ["a", "b", "b", "c"])
    made.stall(0, 60, "r")
    (made.directory / "62.jsonl").unlink()
    assert job.report()["size"] == 4
    assert any(
        "(no log)" in line and line.endswith("2 ranks  1-2") for line in job.hangtrap("report").stdout.splitlines()
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.replace(b'{"v":1,', b'{"v":2,'), "are in format 2, but hangtrap"),
        (lambda data: data.decode().encode("utf-16"), "in UTF-16"),
        (lambda data: b"", "files are empty"),
    ],
)
def test_wholly_unreadable_logs_are_an_error_that_says_why(job, logs, change, message):
    for path in log_files(logs):
        path.write_bytes(change(path.read_bytes()))
    shown = job.hangtrap("report")
    assert (shown.status, shown.stdout) == (2, "")
    assert message in shown.stderr


def test_newest_job_is_the_one_that_started_last_whatever_its_files_say(job):
    MadeJob(job, ["a"], name="later", skew={"a": 100})
    older = MadeJob(job, ["a"], name="older")
    os.utime(next(older.directory.iterdir()), (2e9, 2e9))
    assert job.report()["job"] == "later"
    assert job.report(".")["job"] == "later"
    assert job.report(older.directory)["job"] == "older"
    assert job.report(next(older.directory.iterdir()))["job"] == "older"
    shutil.move(job.logs, job.directory / "elsewhere")
    assert json.loads(job.hangtrap("report", "--format=json", dir="elsewhere").stdout)["job"] == "later"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Usage: hangtrap COMMAND"),
        (["repot"], "unknown command 'repot'"),
        (["report"], "cannot read logs in hangtrap-logs: No such file"),
        (["report", "."], "no logs in ."),
        (["report", COMMAND], "is not a log"),
        (["report", "a", "b"], "expected one PATH"),
        (["report", "--format", "xml"], "the formats are text, json, dot and html"),
        (["report", "--format"], "--format needs a value"),
        (["report", "--sysroot", "gone"], "--sysroot gone is not a directory"),
        (["status", "--format=json"], "unknown option --format=json"),
        (["dump", "--wait", "soon"], "--wait needs a duration"),
    ],
)
def test_bad_command_line_gets_a_clear_error(job, arguments, message):
    shown = job.hangtrap(*arguments)
    assert (shown.status, shown.stdout) == (2, "")
    assert message in shown.stderr


def test_help_and_version(job):
    assert job.hangtrap("--version").stdout.startswith("hangtrap 0.")
    for command in ("report", "status", "dump"):
        assert f"\n  {command} " in job.hangtrap("--help").stdout
        assert job.hangtrap(command, "--help").stdout.startswith(f"Usage: hangtrap {command} ")


def test_output_that_cannot_be_written_is_an_error(job, logs):
    shown = job.run("sh", "-c", '"$0" report >/dev/full', COMMAND, shim=False)
    assert shown.status == 2
    assert "cannot write the output" in shown.stderr
