"""Correct programs on a slow link are accused of nothing. `make check-correct` runs many more of them."""

import json
import os
import subprocess
from dataclasses import replace

import pytest
from correct_programs import generate_correct
from harness import COMMAND, MPICH, OPEN_MPI, wait_for
from mpi_support import PATIENCE, on

SEEDS = range(int(os.environ.get("FIRST_SEED", 0)), int(os.environ.get("END_SEED", 2)))
MOMENTS = int(os.environ.get("MOMENTS", 12))
ACCUSATIONS = {"deadlock", "collective-mismatch", "early-finalize"}

OVER_TCP = [replace(OPEN_MPI, options=tuple(word.replace("vader", "tcp") for word in OPEN_MPI.options)), MPICH]
MPICH_OVER_TCP = {"UCX_TLS": "tcp,self", "MPIR_CVAR_NOLOCAL": 1}
SLOW_LOOPBACK = (
    'ip link set lo mtu 1500 up && tc qdisc add dev lo root tbf rate 4mbit burst 16k latency 1s && exec "$@"'
)
SLOW_NETWORK = ["unshare", "--map-root-user", "--net", "sh", "-c", SLOW_LOOPBACK, "sh"]


def run_slowly(job, mpi, ranks, *argv):
    """Runs a job in a network of its own that carries 500 kB/s. Returns a report taken while it ran."""
    process = job.start(*SLOW_NETWORK, *mpi.command(ranks, *argv), env=MPICH_OVER_TCP, timeout="200ms")
    job.wait_for_records("snapshot", limit=PATIENCE)
    live = job.report()
    job.wait_for_records("mpi_finalize", ranks, PATIENCE)
    if mpi.hydra:  # over TCP, MPICH 4.0 sometimes never leaves MPI_Finalize, without the shim too
        process.kill()
    else:
        assert process.wait(PATIENCE).status == 0
    return live


def reports_at_moments(job):
    """Yields what a report would have said as the log grew: when a round is answered in full, and in part."""
    (path,) = job.logs.glob("*/*.jsonl")
    lines = path.read_text().splitlines(keepends=True)
    records = [json.loads(line) for line in lines]
    marks = [index for index, record in enumerate(records) if record["type"] in ("stall", "snapshot")]
    full = {records[index]["round"]: index for index in marks if records[index]["type"] == "snapshot"}.values()
    partial = sorted(set(marks) - set(full))
    copy = job.directory / "so-far" / path.name
    copy.parent.mkdir()
    for index in [*full, *partial[::3], *partial[1::3], *partial[2::3]][:MOMENTS]:
        copy.write_text("".join(lines[: index + 1]))
        yield job.report(copy.parent)


def assert_innocent(reports):
    for finding in (finding for report in reports for finding in report["findings"]):
        assert finding["id"] not in ACCUSATIONS, finding
        assert finding["id"] == "stall" or finding["confidence"] != "certain", finding


@pytest.mark.parametrize(**on(OVER_TCP))
def test_a_slow_swap_and_a_buffered_send_before_finalize_are_plain_stalls(job, mpi):
    live = run_slowly(job, mpi, 2, mpi.build("mpi/slow_messages.c"))
    reports, last = list(reports_at_moments(job)), job.report()
    assert_innocent([live, *reports, last])
    said = [line for report in reports for finding in report["findings"] for line in finding["evidence"]]
    for tag in (1, 2):
        assert any(f"(tag {tag}, 1 MiB) has its matching send" in line for line in said)
    assert last["findings"] and (mpi.hydra or all(finding["recovered"] for finding in last["findings"]))


def test_a_message_in_flight_gives_no_proof_of_deadlock(job):
    mpi = OVER_TCP[0]
    command = [COMMAND, "run", "--timeout", "1h", "--abort", "--", *mpi.command(2, mpi.build("mpi/slow_messages.c"))]
    process = job.start(*SLOW_NETWORK, *command, shim=False, heartbeat="200ms", grace="0")
    wait_for(lambda: any('"wait"' in path.read_text() for path in job.logs.glob("*/*.state")), "a long wait", PATIENCE)
    assert process.wait(PATIENCE).status == 0
    assert not job.records("snapshot")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_generated_correct_program_is_never_accused(job, seed):
    mpi, program = OVER_TCP[seed % len(OVER_TCP)], generate_correct(seed)
    (job.directory / "program.c").write_text(program.source)
    subprocess.run([mpi.tool("mpicc"), "-g", "program.c", "-o", "program"], cwd=job.directory, check=True)
    live = run_slowly(job, mpi, program.size, "./program")
    assert_innocent([live, *reports_at_moments(job), job.report()])
