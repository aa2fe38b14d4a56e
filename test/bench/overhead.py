"""What the shim adds, against the project's limits. Exits with 1 if one is missed.

Each figure comes from runs with and without the shim, taken in turns; ± gives its 95% confidence interval.
Instruction counts are callgrind's; like sizes, they do not depend on the machine's load. Times need quiet cores.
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
from harness import LIBRARY, MPIS, OPEN_MPI, Job, build, build_library, linked_to, open_mpi_files_in
from measure import (
    Estimate,
    Result,
    difference,
    instructions,
    medians,
    paired,
    percents,
    samples_of,
    succeeded,
)
from puppets import QUICK, as_rank, puppet
from rdma import Guest, GuestJob, real_adapter, sharing_program, verbs_program

POLL_INSTRUCTIONS = 25
DEAREST_MPI_INSTRUCTIONS, AVERAGE_MPI_INSTRUCTIONS = 80, 60
PINGPONG_PERCENT = 5
RESIDENT_MEBIBYTES, MAPPED_MEBIBYTES = 2, 16
START_MILLISECONDS = 1
BURST_PERCENT, SHARING_MICROSECONDS = 10, 5

ROWS = {}
ON_REQUEST = ("contention", "hpcc", "gromacs")  # they take minutes


def row(function):
    ROWS[function.__name__] = function
    return function


def added_instructions(job, launch, program):
    plain, watched = (instructions(job, launch, program, shim) for shim in (False, True))
    return {section: round(watched[section] - before, 1) for section, before in plain.items()}


@row
def poll(job, repeats):
    """instructions added to an idle ucp_worker_progress"""
    program = build("bench_poll.c", "-O2", "-lucp", "-lucs")
    for call, added in added_instructions(job, lambda *argv: argv, program).items():
        yield Result(call, Estimate(added), "instructions", POLL_INSTRUCTIONS)


@row
def mpi(job, repeats):
    """instructions added to an MPI call, nested wrappers included"""
    for each in MPIS:
        added = added_instructions(job, functools.partial(each.command, 1), each.build("bench_mpi_calls.c", "-O2"))
        dearest, average = max(added, key=added.get), statistics.fmean(added.values())
        listing = ", ".join(f"{call} {count:g}" for call, count in added.items())
        for what, count, limit, detail in [
            ("dearest", added[dearest], DEAREST_MPI_INSTRUCTIONS, dearest),
            ("average", average, AVERAGE_MPI_INSTRUCTIONS, listing),
        ]:
            yield Result(f"{what} MPI call, {each.name}", Estimate(count), "instructions", limit, detail)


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
        yield Result(
            f"8-byte ping-pong, {each.name}", added, "%", PINGPONG_PERCENT, medians(*times, "ns one way") + polls
        )


def idle_verbs():
    return build_library("bench_register.c", "libibverbs.so.1", "-O2", "-DLIBRARY")


@row
def registration(job, repeats):
    """time added to an uncontended registration, over a libibverbs that does nothing"""
    program = build("bench_register.c", "-O2", *linked_to(idle_verbs()))
    samples = paired(repeats or 10, lambda shim: float(succeeded(job.run(program, shim=shim)).stdout))
    yield Result("registration and its inverse, uncontended", difference(*samples), "µs", None, medians(*samples, "µs"))


def contend(job, repeats, where):
    samples = samples_of(job, verbs_program("bench_contend.c", "-O2"), repeats or 300)
    free, mutex, watched = ([time / 1e6 for time in samples["burst_8192", how]] for how in ("plain", "mutex", "shim"))
    added = Estimate.median_of(percents(free, watched))
    detail = f"{medians(free, watched, 'ms')}; {statistics.median(mutex):.3g} ms if they all queue at a mutex"
    return Result(f"8 processes register 8 private MiB, {where}", added, "%", BURST_PERCENT, detail)


@row
def sharing(job, repeats):
    """time to tell a private range from a shared one, beside 10,000 mappings"""
    runs = [succeeded(job.run(sharing_program(), 10000, shim=False)).stdout.split() for _ in range(repeats or 5)]
    for kind, times in zip(("private", "shared", "untouched"), zip(*runs)):
        yield Result(f"judging a page, {kind}", Estimate.of(list(map(float, times))), "µs", SHARING_MICROSECONDS)


@row
def contention(job, repeats):
    """eight processes registering private buffers at once"""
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
    yield Result(
        "start of an unwatched process", difference(*samples), "ms", START_MILLISECONDS, medians(*samples, "ms")
    )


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

    for registrations in (0, 4096):
        samples = paired(repeats or 8, functools.partial(mebibytes, registrations))
        (plain, plain_own), (watched, watched_own) = (zip(*each) for each in samples)
        own = difference(plain_own, watched_own).value
        detail = f"{medians(plain, watched, 'MiB')}; {own:.2f} MiB of what is added is the rank's alone"
        what = f"memory of a rank, {registrations} registrations"
        yield Result(what, difference(plain, watched), "MiB", RESIDENT_MEBIBYTES, detail)


@row
def mapped(job, repeats):
    """address space added to a single-threaded rank, which counts against `ulimit -v`"""

    def mebibytes(process, pid, key):
        size = re.search(rf"{key}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
        process.kill()
        return int(size) / 1024

    def healthy(shim):
        # The peak would be that of the MPI's own threads, for whose arenas malloc briefly maps 128 MiB.
        process, pids = healthy_job(job, 60, 4096, shim=shim, env=open_mpi_files_in(job.directory))
        return mebibytes(process, pids[0], "VmSize")

    def stalled(shim):
        snapshots = len(job.records("snapshot"))
        process = job.start(puppet("stalls.c"), "asleep", shim=shim, env=as_rank(0, 1), **QUICK)
        process.wait_for_output("entered")
        job.wait_for_records("snapshot", snapshots + shim)
        return mebibytes(process, process.pid, "VmPeak")

    for what, measure in [("an MPI rank", healthy), ("a stalled rank, at its peak", stalled)]:
        samples = paired(repeats or 2, measure)
        yield Result(
            f"address space of {what}", difference(*samples), "MiB", MAPPED_MEBIBYTES, medians(*samples, "MiB")
        )


@row
def watchdog(job, repeats):
    """processor time of the shim's threads, in the busier rank"""
    window = 10  # one heartbeat
    repeats = repeats or 4
    process, pids = healthy_job(job, window * repeats + 3)

    def nanoseconds(pid):
        threads = [task for task in Path(f"/proc/{pid}/task").iterdir() if "hangtrap" in (task / "comm").read_text()]
        assert threads, "the shim's threads were not found"
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads)

    def share():
        before = [nanoseconds(pid) for pid in pids]
        time.sleep(window)
        return max(nanoseconds(pid) - earlier for pid, earlier in zip(pids, before)) / window / 1e7

    time.sleep(1)
    shares = [share() for _ in range(repeats)]
    succeeded(process.wait())
    yield Result("watchdog and writer", Estimate.of(shares), "% of a core", None, "no such threads without the shim")


def main():
    listing = "\n".join(f"  {name:<13} {function.__doc__}" for name, function in ROWS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=f"rows:\n{listing}", formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"default: all but {', '.join(ON_REQUEST)}")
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
    for name in options.rows or [name for name in ROWS if name not in ON_REQUEST]:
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
