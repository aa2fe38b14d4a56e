"""Fixtures for every test, and the closing line."""

import os

import pytest
from harness import MPIS, ROOT, Job
from rdma import guest, verbs, vm  # noqa: F401 (fixtures)

OPEN_MPI_SEGMENTS = ("btl_vader", "btl_sm", "osc_sm", "osc_rdma")  # Open MPI 5 calls vader sm


@pytest.fixture
def job(tmp_path):
    """A killed Open MPI leaves its shared segments behind, so they go in the test's directory, not in /dev/shm."""
    job = Job(tmp_path, {f"OMPI_MCA_{part}_backing_directory": tmp_path for part in OPEN_MPI_SEGMENTS})
    yield job
    job.close()


@pytest.fixture(params=MPIS, ids=lambda mpi: mpi.name)
def mpi(request):
    return request.param


def forbid_skip(report, path):
    """CI installs all that the tests need, so there a skip hides a mistake, unless it is for want of a GPU."""
    if report.skipped and os.environ.get("CI") and ROOT / "test/gpu" not in (path, *path.parents):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
        report.outcome, report.longrepr = "failed", f"only test/gpu may skip in CI: {reason}"


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    forbid_skip((yield).get_result(), item.path)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    forbid_skip((yield).get_result(), collector.path)


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
        )
        reporter.write_line(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
