"""What each case of nccl_cases.c and nccl_torch.py must be reported as, on the test NCCL and on the real one."""

import importlib.util
import sys
from pathlib import Path

import cuda_support as cuda
from harness import PROGRAMS, linked_to


def expected(mode, size, source="nccl_cases.c"):
    """Returns the first finding's id and ranks, and what the first screen must say."""

    def at(marker):
        lines = [
            number for number, line in enumerate((PROGRAMS / source).read_text().splitlines(), 1) if marker in line
        ]
        return f"{source}:{lines[0]}" if len(lines) == 1 else f"no one line of {source} has '{marker}'"

    last, everyone = size - 1, list(range(size))
    odd = everyone if size == 2 else [last]  # two have no majority
    queued = [at("the all-reduce"), at("the wait")]
    late = ("straggler", [last], ["never reached ncclAllReduce #", at("the late rank"), *queued])
    return {
        "late": late,
        "far": late,
        "split": late,
        "watched": late,
        "timeout": late,
        "unjoined": ("straggler", [last], ["never reached ncclCommInitRank", at("the late rank"), at("the join")]),
        "kind": ("collective-mismatch", odd, ["ncclBroadcast", at("the broadcast"), *queued]),
        "bytes": ("collective-mismatch", odd, ["128 MiB", "4 KiB", at("the larger one"), *queued]),
        "root": ("collective-mismatch", odd, [f"with root {last}", f"with root {last - 1}"]),
        "sends": (
            "deadlock",
            everyone,
            ["ncclSend to rank 1 (128 MiB)", at("the send"), at("the wait"), "ncclGroupStart"],
        ),
        "order": ("deadlock", everyone, ["in the same order", *queued]),
        "cycle": ("deadlock", [0, last], ["MPI_Recv from rank 0", at("the MPI receive"), *queued]),
        "exits": ("early-finalize", [last], ["ncclAllReduce #", *queued]),
    }[mode]


def check_report(job, finding, ranks, phrases, followed_by=()):
    report, text = job.report(), job.hangtrap("report").stdout
    screen = " ".join(" ".join(text.splitlines()[:24]).split())
    # A plain stall follows any finding about the GPU; a loaded machine adds stalls that pass.
    found = [
        (each["id"], each["ranks"])
        for each in report["findings"]
        if each["id"] not in ("stall", *followed_by) and not each["recovered"]
    ]
    assert found == [(finding, ranks)] and report["findings"][0]["id"] == finding, text
    assert [phrase for phrase in phrases if phrase not in screen] == [], text
    return report


# Real NCCL, with all ranks on one GPU and its traffic on loopback.
SHARED_GPU = {"NCCL_SOCKET_IFNAME": "lo", "NCCL_IB_DISABLE": 1, "NCCL_P2P_DISABLE": 1, "NCCL_SHM_DISABLE": 1}


def real_flags():
    """Returns the flags that link a program to the driver, and to the NCCL that comes with PyTorch."""
    (library,) = Path(importlib.util.find_spec("nvidia.nccl").submodule_search_locations[0]).glob("lib/libnccl.so.2")
    return [*linked_to(library), cuda.toolkit_file("stubs/libcuda.so")]


def torchrun(ranks, mode):
    options = (
        "--nproc-per-node",
        ranks,
        "--rdzv-backend",
        "c10d",
        "--rdzv-endpoint",
        "127.0.0.1:0",
        "--local-addr",
        "127.0.0.1",
    )
    return [sys.executable, "-m", "torch.distributed.run", *options, PROGRAMS / "nccl_torch.py", mode]
