"""A process that a launcher names as a rank is watched as soon as it has a library that only ranks load."""

import shutil
import sys

import cuda_support as cuda
import pytest
from harness import build, build_library, linked_to
from puppets import as_rank

RANK = as_rank(1, 2)
KEEP = "-Wl,--no-as-needed"


def library(name, *flags):
    return build_library("puppet.c", name, *flags)


def threads(process):
    assert process.status == 0, process.stderr
    return [int(line.split()[1]) for line in process.stdout.splitlines()]


@pytest.mark.parametrize("name", ["libmpi.so.40", "libmpich.so.12", "libcuda.so.1", "libnccl.so.2", "libtorch_cpu.so"])
def test_a_rank_that_is_linked_with_one_is_watched_before_main(job, name):
    program = build("early.c", KEEP, *linked_to(library(name)))
    assert threads(job.run(program, "count_threads")) == [1]
    assert threads(job.run(program, "count_threads", env=RANK, disable="on")) == [1]
    assert not job.logs.exists()
    assert threads(job.run(program, "count_threads", env=RANK)) == [3]
    assert [start["rank"] for start in job.records("start")] == [1]


def test_a_rank_that_opens_one_or_a_module_that_needs_one_is_watched_from_then_on(job):
    program, mpi = build("early.c"), library("libmpi.so.12")
    assert threads(job.run(program, "opens", library("libmpiseq.so"), "cuStreamSynchronize", env=RANK)) == [1, 1]
    assert not job.logs.exists()
    assert threads(job.run(program, "opens", mpi, env=RANK)) == [1, 3]
    module = library("module.so", KEEP, *linked_to(mpi))
    assert threads(job.run(program, "opens", module, "getpid", env=RANK)) == [1, 3]


def test_a_launcher_that_loads_the_driver_inside_another_is_no_rank(job):
    shutil.copy(build("early.c", KEEP, *linked_to(library("libcuda.so.1"))), job.directory / "hydra_pmi_proxy")
    assert threads(job.run("./hydra_pmi_proxy", "count_threads", env=RANK)) == [1]


@pytest.mark.parametrize(("script", "expected"), [("torchrun", 1), ("train.py", 3)])
def test_torchrun_is_not_watched_though_it_calls_the_driver(job, script, expected):
    calls = f"import ctypes, os; ctypes.CDLL('{cuda.driver()}').cuInit(0); print(len(os.listdir('/proc/self/task')))"
    (job.directory / script).write_text(calls)
    assert int(job.run(sys.executable, script).stdout) == expected


def test_a_forked_worker_is_watched_once_it_handles_sigterm_and_other_children_never(job):
    assert threads(job.run(build("early.c", KEEP, *linked_to(library("libtorch.so"))), "forks", env=RANK)) == [1, 3]
    assert [start.get("forked") for start in job.records("start")] == [None, True]


def test_no_thread_is_started_inside_a_workers_signal_handler(job):
    program = build("early.c", KEEP, *linked_to(library("libtorch.so")))
    assert threads(job.run(program, "sets_a_handler_in_a_handler", env=RANK)) == [1]


def test_dlsym_works_in_a_child_that_was_forked_while_the_loaders_list_was_locked(job):
    assert job.run(build("early.c"), "forks_during_a_walk").status == 0
