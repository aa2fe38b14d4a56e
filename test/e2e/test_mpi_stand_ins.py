"""A serial program's own stand-in for MPI works as it does without the shim, even beside a real MPI."""

import pytest
from harness import LIBRARY, MPICH, OPEN_MPI, build, build_library, linked_to

ONE_THREAD = {"OPENBLAS_NUM_THREADS": 1}


def stand_in(number, *flags):
    return build_library("mpi/stand_in.c", f"libstand_in{number}.so", f"-DNUMBER={number}", *flags)


def solver(number, *flags):
    library = linked_to(stand_in(number, *flags))
    return build_library("mpi/stand_in.c", f"solver{number}.so", "-DSOLVER", "-O2", *flags, *library)


def parallel_solver(mpi):
    return build_library("mpi/parallel_solver.c", "parallel.so", compiler=mpi.tool("mpicc"))


def host(*flags):
    return build("mpi/solver_host.c", "-ldl", "-Wl,--no-as-needed", *flags)


def solved(number):
    return (
        f"init {number}, {45 * number}, {3 * number}.25, 0, 8000000000{number}, "
        f"{7 * number}, {number / 2:g}, {number}.75, -{number}\n"
    )


def check_untouched(job, expected, *command):
    """Without the shim, with it, and with it disabled: the same output, no thread, no message and no log."""
    for options in ({"shim": False}, {}, {"disable": "on"}):
        process = job.run(*command, env=ONE_THREAD, **options)
        assert (process.status, process.stdout, process.stderr) == (0, expected, "threads 1\n")
    assert not job.logs.exists()


@pytest.mark.quick
def test_each_solver_reaches_its_own_stand_in_with_all_its_arguments(job):
    one, two = solver(1), solver(2)
    steps = ["local", one, "last", one, "last", two, "local", two, "local", one, "last", one, "init", two]
    check_untouched(job, solved(1) + "last 1\nlast 2\n" + solved(2) + solved(1) + "last 1\ninit 2\n", host(), *steps)


def test_a_stand_in_that_came_with_the_program_is_everyones(job):
    check_untouched(job, solved(1), host(*linked_to(stand_in(1))), "local", solver(2))


def test_a_solver_at_the_address_of_an_unloaded_one_reaches_its_own(job):
    steps = [word for number in (1, 2, 1) for word in ("local", solver(number), "close", solver(number))]
    check_untouched(job, solved(1) + solved(2) + solved(1), host(), *steps)


def test_sequential_mumps_is_left_alone(job):
    mumps = build_library("mpi/mumps.c", "mumps.so", "-ldmumps_seq", "-lmpiseq_seq")
    check_untouched(job, "solution 1.5 2.5, finalize 0\n", host(), "local", mumps)


def test_a_stand_in_that_is_linked_before_a_real_mpi_is_not_taken_for_a_profiler(job):
    check_untouched(job, solved(1), host(*linked_to(stand_in(1)), "-lmpich"), "local", solver(1))


def test_a_stand_in_with_a_profiling_interface_is_timed_but_gets_its_arguments(job):
    process = job.run(host(), "local", solver(3, "-DDISGUISED"))
    assert (process.status, process.stdout) == (0, "init 3, 135, 9.25, 0, 80000000003\n")
    assert job.records("start")


@pytest.mark.parametrize(
    ("mpi", "first", "scope"),
    [(OPEN_MPI, "serial", "global"), (MPICH, "serial", "local"), (MPICH, "parallel", "local")],
    ids=lambda value: getattr(value, "name", value),
)
def test_a_real_mpi_is_watched_beside_a_stand_in(job, mpi, first, scope):
    serial, parallel = (["local", solver(1)], solved(1)), ([scope, parallel_solver(mpi)], "parallel 21\n")
    order = [serial, parallel, serial, parallel] if first == "serial" else [parallel, serial, parallel]
    steps = [word for words, _ in order for word in words]
    command = mpi.command(1, host(), *steps, "last", parallel_solver(mpi))
    for options in ({"shim": False}, {"disable": "on"}, {}):
        process = job.run(*command, **options)
        assert (process.status, process.stdout) == (0, "".join(text for _, text in order) + "last 0\n")
    assert [record["flavour"] for record in job.records("mpi_init")] == [mpi.name]
    assert len(job.records("mpi_finalize")) == 1 and not job.records("mpi_abort")


def test_a_profiler_counts_as_what_is_behind_it(job):
    both = {"LD_PRELOAD": f"{LIBRARY}:{build_library('mpi/next_profiler.c', 'libnext.so')}"}
    process = job.run(host(*linked_to(stand_in(1))), "local", solver(1), env=both)
    assert (process.stdout, process.stderr) == ("profiled\n" + solved(1), "threads 1\n")

    plugin = parallel_solver(MPICH)
    process = job.run(*MPICH.command(1, host("-lmpich"), "local", plugin, "last", plugin), env=both)
    assert process.stdout == "profiled\nparallel 21\nlast 0\n"
    assert [record["flavour"] for record in job.records("mpi_init")] == ["mpich"]
