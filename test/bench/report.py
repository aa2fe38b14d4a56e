"""Times `hangtrap report` on two cores, for 100,000 and 1,000,000 ranks, and opens the smaller job's page in Chromium.

The larger job's logs take 6 GiB of disk; LARGE=200000 tries a smaller one. Exits with 1 if a target is missed.
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from browser import faults_of_large_page, in_browser
from harness import COMMAND, Job
from large_logs import multiply, record_straggler

RUNS = int(os.environ.get("RUNS", 3))
SMALL, LARGE, RANKS_ON_A_HOST = 100_000, int(os.environ.get("LARGE", 1_000_000)), 125
SMALL_SECONDS, LARGE_SECONDS, MEBIBYTES = 10, 30, 4096
GROWTH = 1.2 * LARGE / SMALL
PAGE_SECONDS = 5


def measure(directory, form):
    """Returns the wall time, processor time and peak MiB of one report."""
    began = time.monotonic()
    process = subprocess.Popen([COMMAND, "report", "--format", form, directory], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1, "the report has no finding"
    return time.monotonic() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    results = {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Job(Path(scratch))) as job:
        recorded = record_straggler(job)
        print(f"load average {os.getloadavg()[0]:.1f}; the best and worst of {RUNS} runs")
        for ranks, forms in [(SMALL, ["text", "json", "html"]), (LARGE, ["text", "json"])]:
            logs = multiply(recorded, job.directory / f"job{ranks}", ranks, ranks // RANKS_ON_A_HOST, culprit=317)
            size = sum(path.stat().st_size for path in logs.iterdir()) / 2**20
            for form in forms:
                walls, cpus, peaks = zip(*(measure(logs, form) for _ in range(RUNS)))
                results[ranks, form] = min(walls), min(cpus), max(peaks)
                print(
                    f"{ranks:7} ranks, {size:4.0f} MiB of logs, {form}: {min(walls):5.2f} to {max(walls):5.2f} s, "
                    f"{min(cpus):5.2f} s of processor time, {max(peaks):4.0f} MiB",
                    flush=True,
                )
        page = in_browser(job, job.directory / f"job{SMALL}")
        faults = faults_of_large_page(page, SMALL, SMALL // RANKS_ON_A_HOST)
        print(
            f"the page of {SMALL} ranks: {(job.directory / 'report.html').stat().st_size / 1024:.0f} KiB, "
            f"{page['elements']} elements, loaded and laid out in {page['load_seconds']:.2f} s; "
            f"{'; '.join(faults) or 'complete and usable'}"
        )
        for process in job.processes:
            process.kill()
        job.processes.clear()

    small, large = results[SMALL, "text"], results[LARGE, "text"]
    checks = [
        (f"seconds for {SMALL} ranks", max(results[key][0] for key in results if key[0] == SMALL), SMALL_SECONDS),
        (f"seconds for {LARGE} ranks", max(results[key][0] for key in results if key[0] == LARGE), LARGE_SECONDS),
        ("MiB", max(peak for _, _, peak in results.values()), MEBIBYTES),
        ("times the processor time for the larger job", large[1] / small[1], GROWTH),
        ("times the memory for the larger job", large[2] / small[2], GROWTH),
        ("seconds to load the page", page["load_seconds"], PAGE_SECONDS),
        ("faults in the page", len(faults), 0),
    ]
    for what, value, limit in checks:
        print(f"{'met' if value <= limit else 'MISSED':6} {value:7.1f} {what} (at most {limit:g})")
    return any(value > limit for _, value, limit in checks)


if __name__ == "__main__":
    sys.exit(main())
