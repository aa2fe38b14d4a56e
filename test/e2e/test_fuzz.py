"""Short seeded runs of the fuzzers in test/fuzz. `make fuzz` runs them for longer, with a new seed."""

import os
import re

import pytest
from builder import locked, run_tool
from harness import BUILD, ROOT
from made_logs import KEPT

pytestmark = pytest.mark.xdist_group("fuzz")

SECONDS = int(os.environ.get("FUZZ_SECONDS", 0))
SETTINGS = ["TIMEOUT=1:30:00", "TIMEOUT_MPI= 1.5M ", "GRACE=500ms", "HEARTBEAT=2h", "LOCK_WAIT=off", "ACTION=Abort"]
SETTINGS += ["SERIALIZE=cuda, context", "SLOTS=4", "RETRIES=0", "FAULTS=off", "DIR=/a/b", "JOB=x", "TIMEOTU=1"]


@pytest.fixture(scope="module", autouse=True)
def fuzzers():
    with locked(BUILD / "fuzz"):
        run_tool(["make", "-sj2", f"BUILD={BUILD}", "fuzzers"], ROOT, limit=1200)


def fuzz(job, name, seeds, runs):
    """Runs a fuzzer, and returns by how many features it outgrew its seeds."""
    (job.directory / "corpus").mkdir()
    for number, seed in enumerate(seeds):
        (job.directory / f"corpus/{number}").write_bytes(seed)
    length = [f"-max_total_time={SECONDS}"] if SECONDS else ["-seed=1", f"-runs={runs}"]
    # As for the unit tests, the sanitizers need the address space left as it is.
    command = ["setarch", os.uname().machine, "-R", BUILD / "fuzz" / name, *length, "-timeout=60", "-close_fd_mask=2"]
    process = job.run(*command, "corpus", shim=False, limit=SECONDS + 600)
    assert process.status == 0, f"the input is in {job.directory}:\n{process.stderr[-5000:]}"
    features = [int(count) for count in re.findall(r" ft: (\d+)", process.stderr)]
    return features[-1] - features[0]


def test_log_reader_survives_fuzzing(job):
    jobs = [[(kept / name).read_bytes() for name in ("node1.jsonl", "node1.state")] for kept in sorted(KEPT.iterdir())]
    seeds = [b"\f".join(files) for files in jobs] + [b"\f".join([*jobs[0], jobs[1][0]])]
    # Where the system's libraries match, reading their debug files would take nearly all of the time.
    seeds = [seed.replace(b'"build_id":"', b'"build_id":"00') for seed in seeds]
    assert fuzz(job, "logs", seeds, runs=1000) > 500


def test_settings_parser_survives_fuzzing(job):
    assert fuzz(job, "settings", [f"HANGTRAP_{setting}\n".encode() for setting in SETTINGS], runs=20_000) > 50
