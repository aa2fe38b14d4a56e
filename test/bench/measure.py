"""Compares runs with and without the shim, and prints the verdicts."""

import collections
import math
import os
import re
import select
import statistics
import time
from dataclasses import dataclass

# Student's t for a two-sided 95% interval, by degrees of freedom.
T95 = {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78, 5: 2.57, 6: 2.45, 7: 2.36, 8: 2.31, 9: 2.26, 14: 2.14, 29: 2.05}


@dataclass(frozen=True)
class Estimate:
    """A mean or median, and half the width of its 95% confidence interval."""

    value: float
    noise: float = 0

    @staticmethod
    def of(samples):
        t = T95[max(freedom for freedom in T95 if freedom < len(samples))]
        return Estimate(statistics.fmean(samples), t * statistics.stdev(samples) / math.sqrt(len(samples)))

    @staticmethod
    def median_of(samples):
        """Its noise comes from the order statistics that bound it."""
        samples = sorted(samples)
        low = max(0, round(len(samples) / 2 - len(samples) ** 0.5) - 1)
        return Estimate(statistics.median(samples), (samples[-1 - low] - samples[low]) / 2)


@dataclass(frozen=True)
class Result:
    """One line of the table. With a `limit` of None, it is only a figure."""

    what: str
    added: Estimate
    unit: str
    limit: float
    detail: str = ""

    @property
    def missed(self):
        return self.limit is not None and self.added.value > self.limit

    def __str__(self):
        verdict = ""
        if self.limit is not None:
            verdict = f"at most {self.limit:<3g} {'MISSED' if self.missed else 'met'}"
            verdict += " (within noise)" * (abs(self.added.value - self.limit) < self.added.noise)
        figure = f"{self.added.value:.4g}" + (f" ± {self.added.noise:.2g}" if self.added.noise else "")
        return f"{self.what:<46} {figure + ' ' + self.unit:>26}  {verdict:<19} {self.detail}"


def paired(repeats, measure):
    """Returns the samples of measure(shim=False) and of measure(shim=True).

    The order alternates, so that a drifting machine favours neither.
    """
    samples = {False: [], True: []}
    for repeat in range(repeats):
        for shim in (False, True) if repeat % 2 == 0 else (True, False):
            samples[shim].append(measure(shim=shim))
    return samples[False], samples[True]


def difference(plain, watched):
    return Estimate.of([b - a for a, b in zip(plain, watched)])


def percents(plain, watched):
    return [100 * (b / a - 1) for a, b in zip(plain, watched)]


def medians(plain, watched, unit):
    return f"{statistics.median(plain):.4g} -> {statistics.median(watched):.4g} {unit}"


def succeeded(process):
    assert process.status == 0, f"{process.argv} ended with {process.status}:\n{process.stderr}"
    return process


def seconds_of(job, *argv, **options):
    began = time.monotonic()
    process = job.start(*argv, **options)
    with open(os.pidfd_open(process.pid)) as ended:  # Popen.wait polls, 50 ms apart
        select.select([ended], [], [], 1800)
    elapsed = time.monotonic() - began
    succeeded(process.wait(1))
    return elapsed


def samples_of(job, *argv, **options):
    """Runs a program that uses bench_burst.h. Returns its samples, by name and variant."""
    samples = collections.defaultdict(list)
    process = succeeded(job.run(*argv, limit=900, **options))
    for name, variant, nanoseconds in map(str.split, process.stdout.splitlines()):
        samples[name, variant].append(float(nanoseconds))
    return samples


def counted_in(dump):
    """Sums a callgrind dump, leaving out malloc, whose work varies with the layout of the heap."""
    total, file, of_a_call = 0, "", False
    for line in dump.splitlines():
        if line.startswith("fl="):
            file = line
        elif line[:1].isdigit() and not of_a_call and not file.endswith("/malloc.c"):
            total += int(line.split()[1])
        of_a_call = line.startswith("calls=")
    return total


def instructions(job, launch, program, shim):
    """Runs a program that uses bench_count.h. Returns the instructions for one call, by section."""
    name = f"callgrind{len(job.processes)}"
    callgrind = ("valgrind", "-q", "--tool=callgrind", "--instr-atstart=no", "--collect-atstart=no")
    plain_text = ("--compress-strings=no", "--compress-pos=no")
    command = launch(*callgrind, *plain_text, f"--callgrind-out-file={name}", program)
    succeeded(job.run(*command, shim=shim, timeout="1h", limit=900))
    counts = {}
    for path in sorted(job.directory.glob(f"{name}.*"), key=lambda path: int(path.suffix[1:])):
        text = path.read_text()
        calls, section = re.search(r"Client Request: (\d+) (.*)", text).groups()
        counts[section] = counted_in(text) / int(calls)
    assert counts, f"{program} counted nothing"
    return counts
