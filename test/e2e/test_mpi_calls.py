"""What the shim records of MPI calls, however they are reached, and that it changes nothing."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import (
    LIBRARY,
    MPICH,
    OPEN_MPI,
    PROGRAMS,
    ROOT,
    build,
    build_library,
    frames_of,
    line_of,
    linked_to,
    wait_for,
)
from mpi_support import ALL, BOTH, PATIENCE, diagnose, first, ids_of, on, open_stalls, start, text_of, wait_until_hung

on_both = pytest.mark.parametrize(**on(BOTH))


def stalled_arguments(job):
    return {stall["rank"]: stall["calls"][0]["args"] for stall in open_stalls(job.records())}


@on_both
def test_peers_on_any_communicator_come_out_as_world_ranks(job, mpi):
    diagnose(job, mpi, 6, mpi.build("mpi/arguments.c"))
    requests = stalled_arguments(job)[0]["requests"]
    comms = [request.pop("comm") for request in requests]
    assert requests == [
        {"name": "MPI_Irecv", "from": 4, "tag": 1, "bytes": 24},
        {"name": "MPI_Irecv", "from": 1, "tag": 2, "bytes": 24},
        {"name": "MPI_Irecv", "from": 5, "tag": 3, "bytes": 24},
        {"name": "MPI_Irecv", "from": 3, "tag": 4, "bytes": 24},
        {"name": "MPI_Irecv", "from": -1, "tag": -1, "bytes": 24},
        {"name": "MPI_Issend", "to": 3, "tag": 5, "bytes": 80},
        {"name": "MPI_Recv_init", "from": 2, "tag": 6, "bytes": 7},
        {"name": "MPI_Ibcast", "number": 2, "root": 2, "bytes": 4},
    ]
    defined = {comm["id"]: (comm["members"], comm.get("others")) for comm in job.records("comm")}
    assert [defined[comm] for comm in comms[:4]] == [
        ("4-0:2", None),
        ("4-0:2", "5-1:2"),
        ("4-0:2,5-1:2", None),
        ("5-0:5,1-3", None),
    ]
    histories = {snapshot["rank"]: snapshot.get("collectives") for snapshot in job.records("snapshot")}
    members = [sorted(rank for rank in histories if comm in histories[rank]) for comm in comms[:4]]
    assert members == [[0, 2, 4], list(range(6)), list(range(6)), [0, 1, 2, 3, 5]]
    assert (histories[0][comms[0]], histories[2][comms[0]]) == ("2 Ibcast:2 Intercomm_create", "1 Intercomm_create")


@on_both
def test_stacked_arguments_and_crowded_communicators_are_recorded(job, mpi):
    diagnose(job, mpi, 2, mpi.build("mpi/shapes.c"))
    requests = stalled_arguments(job)[0]["requests"]
    comms = [request.pop("comm") for request in requests]
    assert requests == [
        {"name": "MPI_Igather", "number": 304, "root": 0, "bytes": 4},
        {"name": "MPI_Iscatterv", "number": 305, "root": 1},
        {"name": "MPI_Ialltoallv", "number": 306},
        *({"name": "MPI_Ireduce", "number": 2 + i % 3, "root": 0, "bytes": 4} for i in range(40)),
        *[{"name": "MPI_Isendrecv", "to": 1, "from": 1, "tag": 8, "recv_tag": 9, "bytes": 12}][: mpi.hydra],
    ]
    assert len(set(comms)) == 41
    history = [snapshot for snapshot in job.records("snapshot") if snapshot["rank"] == 1][-1]["collectives"]["1"]
    assert history.startswith("303 Ialltoallv Iscatterv:1 Igather:0 Comm_dup")


@on_both
def test_results_and_errors_are_unchanged(job, mpi):
    command = mpi.command(1, mpi.build("mpi/errors.c"))
    plain = job.run(*command, shim=False, limit=PATIENCE)
    watched = job.run(*command, limit=PATIENCE)
    assert "33 44" in plain.stdout
    assert (watched.status, watched.stdout) == (0, plain.stdout)
    assert job.records("mpi_finalize"), "calls after a longjmp out of MPI are still seen"
    assert job.report()["findings"] == []
    assert job.run(*command, disable="on", limit=PATIENCE).stdout == plain.stdout


def test_every_wrapper_passes_on_arguments_result_errno_and_frame_pointers(job):
    flags = ("-fno-omit-frame-pointer", "-fno-optimize-sibling-calls")
    library = build_library("mpi/every_wrapper.c", "libevery.so", "-DLIBRARY", *flags)
    program = build("mpi/every_wrapper.c", "-ldl", *flags, *linked_to(library))
    symbols = sum(2 + 2 * int(row[5]) for row in table_rows())
    assert job.run(program, shim=False).stdout == f"{symbols} symbols\n"
    assert job.run(program).stdout == f"{symbols} symbols\n"
    assert job.records("mpi_finalize")


def test_a_call_with_no_mpi_behind_it_fails_with_a_message(job):
    process = job.run(build("mpi/absent.c"))
    assert process.status == 16
    assert "MPI_Barrier was called, but no library that is loaded defines it" in process.stderr


def check_pair(job, report):
    assert first(report) == ("deadlock", [0, 1])
    arguments = stalled_arguments(job)
    (request,) = arguments[1]["requests"]
    assert (arguments[0]["from"], arguments[0]["tag"]) == (1, 7)
    assert (request["from"], request["tag"], request["bytes"]) == (0, 8, 24)


@pytest.mark.parametrize(**on([OPEN_MPI, MPICH]))
@pytest.mark.parametrize("binding", [77, 90, 2008])
def test_each_fortran_binding_is_watched(job, mpi, binding):
    program = mpi.build("mpi/pair.F90", f"-DBINDING={binding}", compiler="mpifort", base_flags=["-g"])
    report = diagnose(job, mpi, 2, program)
    check_pair(job, report)
    assert f"at pair.F90:{line_of('mpi/pair.F90', '! receives')}." in text_of(report)


def test_mpi4py_is_watched_although_it_loads_mpi_privately(job):
    report = diagnose(job, OPEN_MPI, 2, sys.executable, PROGRAMS / "mpi/pair.py")
    check_pair(job, report)
    assert ("<module>", line_of("mpi/pair.py", "backwards.recv")) in frames_of(report, 0)


@on_both
def test_threads_that_communicate_at_once_are_each_recorded(job, mpi):
    process = start(job, mpi, 2, mpi.build("mpi/quiet.c"), "threads")
    wait_for(lambda: process.stdout.count("sum 38") == 6, "the threads' results", PATIENCE)
    waits = lambda: [s for s in open_stalls(job.records()) if s["calls"][0]["args"].get("tag") == 77]  # noqa: E731
    wait_for(lambda: len(waits()) == 6, "every thread's stall", PATIENCE)
    wait_until_hung(job, 2)
    process.kill()
    comms = [{stall["calls"][0]["args"]["comm"] for stall in waits() if stall["rank"] == rank} for rank in (0, 1)]
    assert comms[0] == comms[1] and len(comms[0]) == 3
    report = job.report()
    assert first(report) == ("deadlock", [0, 1])
    assert ("hammer", line_of("mpi/quiet.c", "threads wait")) in frames_of(report, 0)


@on_both
@pytest.mark.parametrize("place", ["in the program", "in a library"])
def test_a_profiler_sees_every_call_and_none_is_counted_twice(job, mpi, place):
    if place == "in the program":
        flags = [PROGRAMS / "mpi/profiler.c"]
    else:
        flags = linked_to(build_library("mpi/profiler.c", "libprofiler.so", compiler=mpi.tool("mpicc")))
    process = start(job, mpi, 4, mpi.build("mpi/who.c", *flags), "compute")
    wait_until_hung(job, 4)
    process.kill()
    assert process.stdout.count("profiled MPI_Init") == len(job.records("mpi_init")) == 4
    assert process.stdout.count("profiled MPI_Allreduce") == 4 * 11 + 3
    report = job.report()
    assert first(report) == ("straggler", [2])
    assert "never reached MPI_Allreduce #13" in text_of(report)


def test_an_unknown_mpi_is_timed_and_nothing_is_guessed(job):
    library = build_library("mpi/strange_mpi.c", "libstrange.so")
    process = job.start(build("mpi/strange_user.c", "-ldl"), library, timeout="300ms", action="abort", grace="100ms")
    assert process.wait().status == 124
    assert process.stdout == "before loading: none\nMPI_Send: none\n"
    assert [record["flavour"] for record in job.records("mpi_init")] == ["unknown"]
    assert stalled_arguments(job) == {0: {}}
    report = job.report()
    assert first(report) == ("stall", [0])
    assert ("main", line_of("mpi/strange_user.c", "hangs */")) in frames_of(report, 0)


def table_rows():
    text = (ROOT / "shim/api/mpi/calls.def").read_text()
    return [[word.strip() for word in row.split(",")] for row in re.findall(r"^HT_CALL\((.*)\)$", text, re.M)]


@on_both
def test_the_table_agrees_with_the_real_header(mpi, tmp_path):
    header = subprocess.check_output([mpi.tool("mpicc"), "-E", "-include", "mpi.h", "-xc", "/dev/null"], text=True)
    declared = dict(re.findall(r"\bint\s+(MPI_\w+)\s*\(([^;]*?)\)", header))
    rows, covered = [], set()
    for name, _, _, kind, arity, large, *columns in table_rows():
        for symbol, count in [(name, "int"), (f"{name}_c", "MPI_Count")][: 1 + int(large)]:
            covered.add(symbol)
            if symbol in declared:
                rows.append(f"ROW({symbol}, {count}, {kind}, {arity}, {', '.join(columns)})")
        assert int(large) or f"{name}_c" not in declared
    assert len(rows) > 150

    # A request from a call with no row would be taken for the last one that had its handle.
    makers = {name for name, parameters in declared.items() if re.search(r"MPI_Request\s*\*\s*\w*\s*$", parameters)}
    assert makers - covered <= {"MPI_Cancel", "MPI_Request_free"}

    (tmp_path / "rows.def").write_text("\n".join(rows))
    command = [mpi.tool("mpicc"), "-xc++", "-std=c++17", "-fsyntax-only", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"]
    subprocess.run([*command, f"-I{ROOT}", f"-I{tmp_path}", PROGRAMS / "mpi/prototypes.cc"], check=True)


def run_quietly(job, mpi, ranks, case, **options):
    """Lets a healthy program run for several timeouts and graces, with the action armed."""
    process = start(
        job, mpi, ranks, mpi.build("mpi/quiet.c"), case, timeout="2s", action="abort", grace="2s", **options
    )
    begun = max(record["mono"] for record in job.wait_for_records("mpi_init", ranks))
    with pytest.raises(subprocess.TimeoutExpired):
        process.popen.wait(5)
    (job.directory / "go").touch()
    assert process.wait(PATIENCE).status == 0
    assert not job.records("action")
    stalls = [stall for stall in job.records("stall") if stall["mono"] > begun]
    return [stall for stall in stalls if stall["call"] not in ("MPI_Barrier", "MPI_Finalize")]


@on_both
def test_testing_now_and_then_while_computing_is_no_stall(job, mpi):
    assert run_quietly(job, mpi, 2, "testing") == []


@pytest.mark.parametrize(**on(ALL[-1:]))
def test_polls_that_find_nothing_under_working_calls_are_no_stall(job, mpi):
    """On one node MVAPICH, which `make check-conda` runs this on, polls UCX and always gets 0."""
    counted = {"LD_PRELOAD": f"{LIBRARY}:{build_library('poll_counter.c', 'libcounter.so')}"}
    assert run_quietly(job, mpi, 2, "exchange", env=counted) == []
    polls = re.findall(r"polls (\d+) (\d+)", job.processes[0].stdout)
    vain, fruitful = (sum(map(int, column)) for column in zip(*polls))
    assert vain > 1000 and (fruitful == 0 or mpi.name != "mvapich")


@on_both
def test_an_idle_listener_in_a_working_process_is_reported_and_never_aborted(job, mpi):
    stalls = run_quietly(job, mpi, 2, "listener")
    assert {stall["rank"] for stall in stalls} == {0, 1}
    assert all(stall.get("listener") for stall in stalls)


@on_both
def test_an_idle_worker_is_reported_and_never_aborted_while_others_work(job, mpi):
    assert [(stall["rank"], stall["call"]) for stall in run_quietly(job, mpi, 3, "idle")] == [(2, "MPI_Recv")]
    assert ids_of(job.report()) <= {"stall", "straggler"}
    assert ("stall", [2]) in [(finding["id"], finding["ranks"]) for finding in job.report()["findings"]]


def test_hpcc_reaches_the_same_verdict_with_no_finding(job):
    example = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt")
    if not shutil.which("hpcc") or not example.exists():
        pytest.skip("hpcc is not installed")
    (job.directory / "hpccinf.txt").write_text(re.sub(r"(?m)^\d+(\s+Ns)$", r"200\1", example.read_text()))

    def verdict(**options):
        assert job.run(*OPEN_MPI.command(4, "hpcc"), limit=600, **options).status == 0
        output = job.directory / "hpccoutf.txt"
        text = output.read_text()
        output.unlink()
        return re.findall(r"(?m)^(?:Success|\w+_Errors|PTRANS_residual|HPL_RnormI|MPIFFT_maxErr)=.*", text)

    plain = verdict(shim=False)
    assert "Success=1" in plain
    assert verdict(timeout="10m") == plain
    assert len(job.records("mpi_finalize")) == 4
    assert job.report()["findings"] == []


def test_a_loop_that_waits_for_a_partition_is_a_stall(job):
    diagnose(job, MPICH, 2, MPICH.build("mpi/partitions.c"))
    (stall,) = open_stalls(job.records())
    assert (stall["rank"], stall["call"]) == (0, "MPI_Parrived")
    assert "MPI_Session_init" in str(job.records("snapshot"))
