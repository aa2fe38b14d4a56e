"""What the shim adds, against the project's targets. Exits with 1 if one is missed.

Each figure comes from runs with and without the shim, taken in turns; ± gives its 95% confidence interval.
Instruction counts are callgrind's, and do not depend on the machine's load. The other rows need quiet cores.
"""

import argparse
import functools
import os
import platform
import re
import shutil
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path

import whole_runs
from harness import LIBRARY, MPIS, OPEN_MPI, Job, build, build_library, linked_to
from measure import (
    Estimate,
    Result,
    difference,
    instructions,
    medians,
    paired,
    percent,
    percents,
    samples_of,
    seconds_of,
    succeeded,
)
from puppets import java, puppet, watching_agent
from rdma import Guest, GuestJob, real_adapter, verbs_program

ROWS = {}


def row(function):
    ROWS[function.__name__] = function
    return function


def added_instructions(job, launch, program, limit, suffix=""):
    plain, watched = (instructions(job, launch, program, shim) for shim in (False, True))
    for section, before in plain.items():
        added = Estimate(round(watched[section] - before, 1))
        yield Result(section + suffix, added, "instructions", limit, f"{before:.0f} without")


@row
def poll(job, repeats):
    """instructions added to an idle ucp_worker_progress"""
    program = build("bench_poll.c", "-O2", "-lucp", "-lucs")
    yield from added_instructions(job, lambda *argv: argv, program, 20)


@row
def mpi(job, repeats):
    """instructions added to an MPI call, nested wrappers included"""
    for each in MPIS:
        program = each.build("bench_mpi_calls.c", "-O2")
        yield from added_instructions(job, functools.partial(each.command, 1), program, 50, f", {each.name}")


@row
def pingpong(job, repeats):
    """time added to an 8-byte ping-pong between two cores; the wrappers are switched off and on within each run"""
    for each in MPIS:
        command = each.command(2, each.build("bench_pingpong.c", "-O2"))
        runs = []
        for _ in range(repeats or 40):
            samples = samples_of(job, *command)
            runs.append((samples["pingpong", "plain"], samples["pingpong", "shim"]))
        switched = set(job.processes[-1].stderr.split())
        assert {"MPI_Send", "MPI_Recv"} <= switched, f"only {switched} were switched"
        polls = "; polls included" if "ucp_worker_progress" in switched else ""
        added = Estimate.of([statistics.median(percents(*run)) for run in runs])
        times = zip(*(map(statistics.median, run) for run in runs))
        yield Result(f"8-byte ping-pong, {each.name}", added, "%", 5, medians(*times, "ns one way") + polls)


def idle_verbs():
    return build_library("bench_register.c", "libibverbs.so.1", "-O2", "-DLIBRARY")


@row
def registration(job, repeats):
    """time added to an uncontended registration, over a libibverbs that does nothing"""
    program = build("bench_register.c", "-O2", *linked_to(idle_verbs()))
    samples = paired(repeats or 10, lambda shim: float(succeeded(job.run(program, shim=shim)).stdout))
    yield Result("registration and its inverse, uncontended", difference(*samples), "µs", 2, medians(*samples, "µs"))


def contend(job, repeats, where):
    samples = samples_of(job, verbs_program("bench_contend.c", "-O2"), repeats or 300)
    free, mutex, watched = ([time / 1e6 for time in samples["burst_8192", how]] for how in ("plain", "mutex", "shim"))
    added = Estimate.median_of(percents(mutex, watched))
    ratio = statistics.median(watched) / statistics.median(free)
    detail = f"{medians(mutex, watched, 'ms')}; {ratio:.2f} times unserialized"
    return Result(f"8 processes register 8 MiB, {where}", added, "% over a mutex", 10, detail)


@row
def contention(job, repeats):
    """eight processes registering at once, against the same calls under a bare mutex"""
    if adapter := real_adapter():
        yield contend(job, repeats, adapter.name)
        return
    (job.directory / "queue").mkdir()
    with Guest(job.directory, job.directory / "queue", kernel_arguments="") as guest:
        yield contend(GuestJob(job.directory, guest), repeats, "rxe-vm")


@row
def hpcc(job, repeats):
    """time added to Debian's hpcc on two ranks, and its verdicts"""
    yield from whole_runs.hpcc(job, repeats or 20)


@row
def gromacs(job, repeats):
    """time added to GROMACS (Debian's package gromacs) on two ranks, and its final coordinates"""
    yield from whole_runs.gromacs(job, repeats or 20)


@row
def start(job, repeats):
    """time added to the start of a process that makes no watched call"""
    program = shutil.which("true")

    environments = {False: dict(os.environ), True: dict(os.environ) | {"LD_PRELOAD": str(LIBRARY)}}

    def milliseconds(shim):
        began = time.perf_counter()
        os.waitpid(os.posix_spawn(program, [program], environments[shim]), 0)
        return 1000 * (time.perf_counter() - began)

    # Single starts take turns, since the machine drifts by more than the shim adds.
    samples = list(
        zip(*([statistics.median(each) for each in paired(100, milliseconds)] for _ in range(repeats or 15)))
    )
    yield Result("start of an unwatched process", difference(*samples), "ms", 0.3, medians(*samples, "ms"))


@row
def faults(job, repeats):
    """time added to a JVM, and to a C program, that survive SIGSEGVs with the watchdog running"""
    jvm = [*java(job, "NullChecks.java", "NullStorm.java"), watching_agent()]
    crashes = puppet("crashes.c", "-Wno-use-after-free", "-Wno-infinite-recursion")

    def milliseconds(command, shim):
        return 1000 * seconds_of(job, *command, shim=shim)

    def microseconds(command, shim):
        process = succeeded(job.run(*command, shim=shim, limit=600))
        return float((process.stderr or process.stdout).split()[-1])

    whole, each = (milliseconds, "ms"), (microseconds, "µs of processor time a fault")
    for what, (measure, unit), command in [
        ("JVM with null checks and overflows, whole run", whole, [*jvm, "NullChecks"]),
        ("JVM that only faults", each, [*jvm, "-XX:TieredStopAtLevel=1", "NullStorm"]),
        ("C that only faults, and repairs the page", each, [crashes, "survives", "repairs", "watched"]),
        ("C that only faults, and jumps out", each, [crashes, "survives", "jumps", "watched"]),
    ]:
        samples = paired(repeats or 15, functools.partial(measure, command))
        assert not job.report()["findings"], f"{what}: the report has a finding"
        yield Result(what, percent(*samples), "%", 10, medians(*samples, unit))


def healthy_job(job, seconds, /, registrations=0, **options):
    """Starts two ranks that meet every 10 ms. Returns the launcher and the ranks' pids."""
    program = OPEN_MPI.build("bench_steady.c", "-O2", *linked_to(idle_verbs()))
    process = job.start(*OPEN_MPI.command(2, program, seconds, registrations), **options)
    return process, [int(pid) for pid in process.wait_for_output("\n", 120).stdout.split()]


@row
def memory(job, repeats):
    """resident memory added to an MPI rank that has used 32 communicators and 512 requests"""

    def mebibytes(registrations, shim):
        # hwloc's plugins would load libgcc and liblzma, and so hide that the shim does.
        lean = {"HWLOC_PLUGINS_PATH": "/nonexistent"}
        process, pids = healthy_job(job, 2, registrations, shim=shim, heartbeat="1s", env=lean)
        time.sleep(1.5)  # past the first heartbeat
        text = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
        succeeded(process.wait())
        sizes = (re.findall(rf"(?m)^{key}: +(\d+)", text) for key in ("Rss", "Anonymous"))
        return [statistics.fmean(map(int, each)) / 1024 for each in sizes]

    for registrations in (0, 1000, 4096):
        samples = paired(repeats or 15, functools.partial(mebibytes, registrations))
        (plain, plain_own), (watched, watched_own) = (zip(*each) for each in samples)
        own = difference(plain_own, watched_own).value
        detail = f"{medians(plain, watched, 'MiB')}; {own:.2f} MiB of what is added is the rank's alone"
        yield Result(f"memory of a rank, {registrations} registrations", difference(plain, watched), "MiB", 1, detail)


@row
def watchdog(job, repeats):
    """processor time of the shim's threads, in the busier rank"""
    window = 10  # one heartbeat
    repeats = repeats or 4
    process, pids = healthy_job(job, window * repeats + 3)

    def nanoseconds(pid):
        threads = [task for task in Path(f"/proc/{pid}/task").iterdir() if "hangtrap" in (task / "comm").read_text()]
        assert len(threads) == 2, "the watchdog and the writer were not found"
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)

    def share():
        before = [nanoseconds(pid) for pid in pids]
        time.sleep(window)
        return max(nanoseconds(pid) - earlier for pid, earlier in zip(pids, before)) / window / 1e7

    time.sleep(1)
    shares = [share() for _ in range(repeats)]
    succeeded(process.wait())
    yield Result("watchdog and writer", Estimate.of(shares), "% of a core", 0.05, "no such threads without the shim")


@row
def log(job, repeats):
    """growth of a healthy job's log with its length"""

    def lines(seconds):
        succeeded(healthy_job(job, seconds, heartbeat="200ms", job=f"{seconds}s")[0].wait(120))
        return sum(path.read_bytes().count(b"\n") for path in (job.logs / f"{seconds}s").iterdir())

    short, long = lines(2), lines(20)
    yield Result("log of a job ten times as long", Estimate(long - short), "more lines", 0, f"{short} -> {long}")


def main():
    listing = "\n".join(f"  {name:<13} {function.__doc__}" for name, function in ROWS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"rows:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help="default: all")
    parser.add_argument("--repeats", type=int, help="pairs of runs for each timed row, at least 2")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row {', '.join(sorted(unknown))}; the rows are {', '.join(ROWS)}")
    if options.repeats is not None and options.repeats < 2:
        parser.error("noise takes at least 2 repeats")

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, load {os.getloadavg()[0]:.2f}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(2))  # so that the jobs under way are ended
    status = 0
    for name in options.rows or ROWS:
        with tempfile.TemporaryDirectory() as directory:
            job = Job(Path(directory))
            try:
                for result in ROWS[name](job, options.repeats):
                    print(result, flush=True)
                    status = max(status, int(result.missed))
            except (AssertionError, OSError) as error:
                print(f"{name}: NOT MEASURED: {error}", flush=True)
                status = 2
            finally:
                for process in job.processes:
                    process.kill()
    return status


if __name__ == "__main__":
    sys.exit(main())
