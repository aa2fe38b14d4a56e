"""Waits that pass through NCCL, on the test NCCL and the test driver. test/gpu has the same on the real ones."""

import sys

import cuda_support as cuda
import pytest
from harness import OPEN_MPI, PROGRAMS, build, build_library, linked_to, wait_for
from mpi_support import PATIENCE, start, wait_until_hung
from nccl_support import check_report, expected


def library():
    return build_library("fake_nccl.c", "libnccl.so.2")


def program(*nccl):
    return OPEN_MPI.build("nccl_cases.c", *(nccl or linked_to(library())), *linked_to(cuda.driver()))


def hang(job, mode, size=4, path=None, **options):
    if mode == "unjoined":
        process = job.start(*OPEN_MPI.command(size, program(), mode), timeout_nccl="1s")
    else:
        process = start(job, OPEN_MPI, size, path or program(), mode, **options)
    wait_until_hung(job, size)
    process.kill()


@pytest.mark.parametrize(
    "mode", ["late", "far", "split", "unjoined", "kind", "bytes", "root", "sends", "order", "cycle", "exits"]
)
def test_the_finding_names_the_ranks_and_the_lines_that_queued_and_wait(job, mode):
    size = 8 if mode == "split" else 4
    hang(job, mode, size)
    report = check_report(job, *expected(mode, size))
    assert report["findings"][0]["id"] != "deadlock" or report["findings"][0]["confidence"] == "likely"


def test_a_healthy_job_has_no_finding_and_each_call_counts_once(job):
    assert job.run(*OPEN_MPI.command(4, program(), "healthy"), limit=PATIENCE).status == 0
    assert job.report()["findings"] == []
    counts = cuda.counts(job)
    assert (counts["ncclAllReduce"], counts["ncclBcast"], counts.get("ncclBroadcast")) == ([92, 0], [4, 0], None)


def test_ranks_that_agree_and_still_hang_are_told_so_with_the_settings(job):
    hang(job, "link", env={"NCCL_IB_HCA": "mlx5_3"})
    check_report(job, "gpu-wait", [0, 1, 2, 3], ["All 4 ranks agree", "NCCL_IB_HCA=mlx5_3", "RDMA adapters:"])


@pytest.mark.parametrize("environment", [{}, {"ABORT_COMM": 1}], ids=["aborts", "aborts-the-communicator-first"])
def test_a_watchdog_of_the_programs_that_gives_up_first_neither_hides_nor_becomes_the_cause(job, environment):
    process = start(job, OPEN_MPI, 4, program(), "watched", timeout="10m", env=environment)
    assert process.wait(PATIENCE).status != 0
    report = check_report(job, *expected("watched", 4))
    assert any("watchdog gave up" in note for note in report["notes"])


def test_a_mismatch_comes_before_the_abort_that_it_led_to(job):
    assert start(job, OPEN_MPI, 4, program(), "refused", timeout="10m").wait(PATIENCE).status != 0
    check_report(job, "collective-mismatch", [3], ["ncclBroadcast"], followed_by=("fault",))


def test_a_static_nccl_is_said_to_be_unseen(job):
    static = program(PROGRAMS / "fake_nccl.c", "-rdynamic")
    process = job.start(*OPEN_MPI.command(2, static, "unjoined"))
    wait_for(lambda: len(job.records("mpi_init")) == 2 and list(job.directory.glob(".nccl*")), "the join", PATIENCE)
    assert job.hangtrap("dump").status in (0, 1)
    process.kill()
    assert any("NCCL is linked statically" in note for note in job.report()["notes"])


def test_calls_through_ctypes_are_seen(job):
    script = f"import ctypes; nccl = ctypes.CDLL('{library()}'); print(nccl.ncclGroupStart(), nccl.ncclGroupEnd())"
    assert job.run(sys.executable, "-c", script).stdout == "0 0\n"
    assert cuda.counts(job) == {"ncclGroupStart": [1, 0], "ncclGroupEnd": [1, 0]}


def test_the_wrappers_have_the_types_of_the_real_header():
    assert build("nccl_types.c", "-c", "-isystem", cuda.toolkit_file("nccl.h").parent).exists()
