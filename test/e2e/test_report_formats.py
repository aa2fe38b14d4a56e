"""Text on a terminal, the pictures, and all of them at scale and with hostile names."""

import contextlib
import re
from xml.etree import ElementTree

import pytest
from browser import faults_of_large_page, in_browser
from harness import Job, verdicts
from large_logs import multiply, record_straggler
from made_logs import MadeJob, copy_kept, on_terminal

HOSTILE = '<script>alert(1)</script>"];x[label="&amp;\\N\x1b[2J\x9b\u202eé\n'
SPELT_OUT = '<script>alert(1)</script>"];x[label="&amp;\\N\\x1b[2J\\u009b\\u202eé\\x0a'


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """The logs of 10,000 ranks on 100 hosts, where all wait for rank 317."""
    with contextlib.closing(Job(tmp_path_factory.mktemp("large"))) as job:
        return multiply(record_straggler(job), job.directory / "large", 10_000, 100, culprit=317)


@pytest.fixture
def hostile(job):
    made = MadeJob(job, [HOSTILE, "b"])
    made.stall(0, 60, "r", HOSTILE)
    made.snapshot(1, 61, "r")
    made.log(0, 62, "note", text=HOSTILE)


def make_ring(job, ranks):
    """Logs a deadlock in which each rank receives from the next."""
    made = MadeJob(job, [f"n{rank // 4}" for rank in range(ranks)])
    for rank in range(ranks):
        calls = [{"name": "MPI_Recv", "class": "mpi", "args": {"comm": "1", "from": (rank + 1) % ranks, "tag": 7}}]
        made.log(rank, 60, "stall", tid=100 + rank, call="MPI_Recv", calls=calls, seconds=60, round="r")
        made.snapshot(rank, 61, "r", calls=calls, stalled=True)


def drawn(job, *arguments):
    """Returns the lines of text of each node that Graphviz draws, and the edges between them."""
    (job.directory / "report.dot").write_text(job.hangtrap("report", "--format", "dot", *arguments).stdout)
    svg = job.run("dot", "-Tsvg", "report.dot", shim=False)
    assert svg.status == 0 and "rror" not in svg.stderr
    parts = ElementTree.fromstring(svg.stdout).findall(".//{*}g")
    nodes = {g.findtext("{*}title"): [t.text for t in g.findall("{*}text")] for g in parts if g.get("class") == "node"}
    edges = [g.findtext("{*}title").split("->") for g in parts if g.get("class") == "edge"]
    return list(nodes.values()), {(nodes[start][0], nodes[end][0]) for start, end in edges}


def test_colour_appears_only_on_a_terminal_that_wants_it(job):
    copy_kept(job, "straggler")
    assert "\x1b[1;31mCause" in on_terminal(job, "report")
    assert "\x1b" not in on_terminal(job, "report", env={"NO_COLOR": "1"})
    assert "\x1b" not in on_terminal(job, "report", env={"TERM": "dumb"})
    assert "\x1b" not in job.hangtrap("report", env={"TERM": "xterm"}).stdout


def test_text_falls_back_to_ascii(job):
    copy_kept(job, "straggler")
    assert "└─ " in job.hangtrap("report", env={"LC_ALL": "en_US.UTF-8"}).stdout
    text = job.hangtrap("report", env={"LC_ALL": "C", "LANG": "en_US.UTF-8"}).stdout
    assert text.isascii() and "`- " in text and " > ... > " in text


def test_sentences_wrap_on_a_narrow_terminal_and_lose_nothing(job):
    copy_kept(job, "straggler")
    narrow = on_terminal(job, "report", env={"NO_COLOR": "1"}, columns=60)
    assert max(map(len, narrow.split("Where the ranks")[0].splitlines())) <= 60
    assert narrow.split() == job.hangtrap("report", env={"LC_ALL": "C.UTF-8"}).stdout.split()


@pytest.mark.parametrize("command", ["report", "status"])
def test_names_cannot_act_on_a_terminal(job, hostile, command):
    text = job.hangtrap("report", env={"LC_ALL": "C.UTF-8"}).stdout
    assert SPELT_OUT in text
    (job.logs / "made" / f"{HOSTILE.replace('/', '')}.state").write_text("junk\n")
    text = job.hangtrap(command, env={"LC_ALL": "C.UTF-8"}).stdout
    assert "\\x1b[2J" in text and not re.search("[\x1b\x9b\u202e]", text)


def test_names_stay_text_in_json_dot_and_html(job, hostile):
    assert HOSTILE in job.report()["findings"][0]["summary"]
    assert job.hangtrap("report", "--format", "json").stdout.isascii()
    nodes, _ = drawn(job)
    assert [SPELT_OUT, "rank 0"] in nodes and len(nodes) == 2
    page = in_browser(job)
    assert page["first_host"] == SPELT_OUT and "script" not in page["tags"]


def test_pictures_draw_a_cycle_rank_by_rank(job):
    make_ring(job, 3)
    assert drawn(job)[1] == {("rank 0", "rank 1"), ("rank 1", "rank 2"), ("rank 2", "rank 0")}
    page = in_browser(job)
    assert (page["boxes"], page["arrows"]) == (["rank 0", "rank 1", "rank 2"], 3)


def test_pictures_draw_a_long_cycle_as_one_box(job):
    make_ring(job, 500)
    assert drawn(job)[1] == {("500 ranks (0-499)", "500 ranks (0-499)")}


def test_answer_for_a_large_job_fits_the_first_screen(job, large):
    lines = job.hangtrap("report", large).stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 160
    assert "rank 317 on node0003 never reached MPI_Allreduce" in lines[2]
    assert any(line.endswith("9999 ranks  0-316,318-9999") for line in lines)
    assert verdicts(job.report(large)) == [("straggler", [317])]


def test_pictures_of_a_large_job_stay_small(job, large):
    _, edges = drawn(job, large)
    assert {("9999 ranks (0-316,318-9999)", "MPI_Allreduce #2"), ("MPI_Allreduce #2", "rank 317")} <= edges
    assert ("main > step", "refine_mesh") in {(start, end.split()[0]) for start, end in edges}

    assert faults_of_large_page(in_browser(job, large), 10_000, 100) == []


def test_ranks_all_in_different_places_are_abridged_but_the_culprit_stays(job):
    made = MadeJob(job, ["a"] * 300)
    for rank in {*range(300)} - {150}:
        made.snapshot(rank, 61, "r", f"call{rank}")
    made.stall(150, 60, "r", "cuModuleLoad")
    text = job.hangtrap("report").stdout
    assert len(text.splitlines()) < 40
    assert re.search(r"cuModuleLoad +1 rank   150\n", text) and "more branches)" in text
    assert "call77 " not in text and "call77 " in job.hangtrap("report", "--all").stdout


def test_long_read_shows_progress_only_on_a_terminal(job):
    MadeJob(job, [f"n{number}" for number in range(300)])
    assert re.search(r"^\rhangtrap: reading host \d+ of 300.*\r +\rjob ", on_terminal(job, "report"))
    assert job.hangtrap("report").stderr == ""
