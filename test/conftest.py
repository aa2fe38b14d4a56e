"""Fixtures for every test, and the closing line."""

import pytest
from harness import MPIS, Job


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    yield job
    job.close()


@pytest.fixture(params=MPIS, ids=lambda mpi: mpi.name)
def mpi(request):
    return request.param


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter:
        passed, failed, errors, skipped = (
            len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error", "skipped")
        )
        reporter.write_line(f"{passed} passed, {failed + errors} failed, {skipped} skipped")
