"""Fixtures for every test, and the closing line."""

import fcntl
import os
from pathlib import Path

import pytest
from harness import MPIS, ROOT, Job, open_mpi_files_in
from rdma import guest, verbs, vm  # noqa: F401 (fixtures)

# The tests that use one of these costly fixtures all go to one worker, which then makes it once.
GROUPS = {"vm": "vm", "verbs": "vm", "large": "large"}
LONG_GROUPS = ("vm", "nfs")  # started first, or the other workers would wait for them at the end


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path, open_mpi_files_in(tmp_path))
    yield job
    job.close()


@pytest.fixture(params=MPIS, ids=lambda mpi: mpi.name)
def mpi(request):
    return request.param


def position_of(item):
    if item.get_closest_marker("alone"):
        return 2
    return 0 if any(mark.args[0] in LONG_GROUPS for mark in item.iter_markers("xdist_group")) else 1


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if groups := [GROUPS[name] for name in getattr(item, "fixturenames", ()) if name in GROUPS]:
            item.add_marker(pytest.mark.xdist_group(groups[0]))
        elif "aarch64" in item.name:  # they all wait for one build
            item.add_marker(pytest.mark.xdist_group("aarch64"))
    if hasattr(config, "workerinput"):
        items.sort(key=position_of)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item):
    """A test marked `alone` waits until no other worker runs one, which is usually at the end."""
    if not hasattr(item.config, "workerinput"):
        yield
        return
    with (Path(item.config.option.basetemp).parent / "running").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        yield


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
