"""The kernels that a wait for the GPU, or its fault, is traced to; on the test driver. test/gpu has the real one."""

import json
import signal
import struct

import cuda_support as cuda
import pytest
from harness import build, line_of, linked_to, verdicts
from puppets import QUICK_ABORT, as_rank

RELAX, SCATTER = "relax(int volatile*, int)", "scatter(int*, long)"
HANGS = {"FAKE_CUDA_HANG": "cuCtxSynchronize_v2:sleep"}
FAULTS = {"FAKE_CUDA_FAIL": "cuCtxSynchronize_v2:700"}
BASE = 0x7F0000000000


def program():
    return build("cuda_launches.c", "-fno-optimize-sibling-calls", *linked_to(cuda.driver()))


def place(marker):
    return f"cuda_launches.c:{line_of('cuda_launches.c', f'/* {marker} */')}"


def first_finding(job, name, ranks=(0,)):
    report = job.report()
    assert verdicts(report)[0] == (name, list(ranks))
    finding = report["findings"][0]
    return finding["kernels"], [line.strip() for line in finding["evidence"]]


def dump_of(job, faulted):
    """Makes a dump in which two warps of relax stand on line 18 and, if `faulted`, scatter has faulted on 24."""
    source = job.directory / "image.s"
    kernels = (("_Z5relaxPVii", 18), ("_Z7scatterPil", 24))
    lines = [
        f".type {name},%function\n{name}:\n.loc 1 {line}\nnop\n.org {name}+64\n.size {name},64"
        for name, line in kernels
    ]
    source.write_text("\n".join(['.file 1 "kernels.cu"', *lines, ""]))
    assert (
        job.run("gcc", "-nostdlib", "-static", f"-Wl,-Ttext={BASE:#x},-e0", source, "-o", "image", shim=False).status
        == 0
    )

    # Each is a type, the size of a row, the parent's section and row, and the contents.
    sections = [
        (7, 0, 0, 0, (job.directory / "image").read_bytes()),
        (12, 32, 0, 0, struct.pack("4Q", 5, 0, 0, BASE)),
        (11, 24, 0, 0, struct.pack("4IQ", 0, 0, 0, faulted, BASE + 72)),
        (13, 8, 3, 0, struct.pack("Q", 5)),
        (14, 32, 4, 0, bytes(64)),
        *((15, 8, 5, warp, struct.pack("Q", BASE + 8 * warp)) for warp in (0, 1)),
    ]
    body, headers = b"", bytes(64)
    for kind, row, link, info, contents in sections:
        headers += struct.pack(
            "2I4Q2I2Q", 0, 0x80000000 + kind, 0, 0, 64 + len(body), len(contents), link, info, 1, row
        )
        body += contents + bytes(-len(contents) % 8)
    head = b"\x7fELF\2\1\1" + bytes(9) + struct.pack("2HI3QI6H", 4, 190, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, 8, 0)
    (job.directory / "dump").write_bytes(head + body + headers)
    return {"FAKE_CUDA_DUMP": job.directory / "dump"}


@pytest.mark.quick
def test_a_wait_names_what_no_synchronize_has_seen_finish_and_each_line_that_launched_it(job):
    assert job.run(program(), "loop", env=HANGS, **QUICK_ABORT).status == 124
    kernels, evidence = first_finding(job, "gpu-wait")
    assert kernels == [RELAX, SCATTER]
    assert evidence[2:] == [
        f"{RELAX}, launched by loop at {place('ONCE')}",
        *(f"{SCATTER}, launched 1000 times by loop at {place(marker)}" for marker in ("FIRST", "SECOND")),
    ]


def test_each_route_is_recorded_and_a_captured_launch_is_not(job):
    assert job.run(program(), "routes", env=HANGS, **QUICK_ABORT).status == 124
    kernels, evidence = first_finding(job, "gpu-wait")
    assert sorted(kernels) == ["configured", "cooperative", "first_node", "second_node"]
    assert sorted(evidence[2:]) == [
        f"a graph of first_node and second_node, launched by routes at {place('GRAPH')}",
        f"configured, launched by routes at {place('CONFIGURED')}",
        f"cooperative, launched by routes at {place('COOPERATIVE')}",
    ]
    streams = [launch["stream"] for launch in job.records("snapshot")[0]["launches"]]
    assert sorted(streams) == ["1000", "2", "2000"]


@pytest.mark.quick
def test_a_fault_names_the_latest_kernels_and_says_that_earlier_ones_were_not_kept(job):
    assert job.run(program(), "many", env=FAULTS).status == 1
    kernels, evidence = first_finding(job, "gpu-fault")
    assert kernels[-1] == "kernel99" and 20 < len(kernels) <= 32 and "not kept" in evidence[1]
    assert len(job.hangtrap("report").stdout.split("Next:")[0].splitlines()) < 16


def test_only_the_first_rank_whose_kernel_faulted_is_blamed(job):
    for rank in (1, 0):
        assert job.run(program(), "loop", env=FAULTS | as_rank(rank, 2)).status == 1
    assert "Kernels of rank 0 faulted later." in first_finding(job, "gpu-fault", [1])[1]


def test_a_dump_gives_the_running_kernel_and_its_line_and_a_node_keeps_four(job):
    environment = HANGS | dump_of(job, faulted=False)
    ranks = [
        job.start(program(), "loop", env=environment | as_rank(n, 5), gpu_dump="on", **QUICK_ABORT) for n in range(5)
    ]
    assert [rank.wait().status for rank in ranks] == [124] * 5
    assert [path.suffix for path in job.logs.glob("*/*.gpu*")] == [".gpucore"] * 4
    report = job.report()
    finding = report["findings"][0]
    assert (finding["id"], finding["kernels"]) == ("gpu-wait", [RELAX])
    assert f"2 warps running {RELAX} at kernels.cu:18" in json.dumps(finding) and place("ONCE") in json.dumps(finding)

    for path in job.logs.glob("*/*.gpucore"):
        path.write_bytes(path.read_bytes()[:1000])
    assert job.report()["findings"][0]["kernels"] == [RELAX, SCATTER]
    assert "is missing or incomplete" in job.hangtrap("report").stdout


def test_run_with_gpu_dump_gives_the_line_of_a_fault(job):
    run = job.hangtrap("run", "--gpu-dump", program(), "loop", env=FAULTS | dump_of(job, faulted=True))
    assert run.status in (-signal.SIGABRT, 128 + signal.SIGABRT)
    assert f"the fault in {SCATTER} at kernels.cu:24" in run.stderr and place("SECOND") in run.stderr
    assert first_finding(job, "gpu-fault")[0] == [SCATTER]
