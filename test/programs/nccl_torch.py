"""Two PyTorch ranks that share a GPU and talk through NCCL. The argument names what goes wrong, on rank 1."""

import datetime
import os
import signal
import sys
import time

import torch
import torch.distributed as dist

MODE, RANK = sys.argv[1], int(os.environ["RANK"])


def load_batch():
    time.sleep(600)  # the late rank


def swap(data):
    dist.send(data, 1 - RANK)  # the send
    dist.recv(data, 1 - RANK)


def reduce(data):
    dist.all_reduce(data)  # the all-reduce


def train(steps):
    torch.manual_seed(0)
    layers = [layer for _ in range(8) for layer in (torch.nn.Linear(512, 512), torch.nn.ReLU())]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers).cuda())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    batch, times = torch.randn(256, 512, device="cuda") + RANK, []
    for _ in range(steps):
        start = time.perf_counter_ns()
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        value = loss.item()
        times.append(time.perf_counter_ns() - start)
    return value, sorted(times)[steps // 2]


def replay(data):
    graph = torch.cuda.CUDAGraph()
    data.fill_(1)
    with torch.cuda.graph(graph):
        reduce(data)
    for _ in range(5):
        graph.replay()
    return data[0].item()


def profile():
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        train(2)
    return sum("nccl" in event.name.lower() for event in profiler.events() if event.device_type.name == "CUDA")


def go_wrong(small, large):
    if MODE in ("late", "timeout") and RANK == 1:
        load_batch()
    elif MODE == "kind" and RANK == 1:
        dist.broadcast(small, 0)  # the broadcast
    elif MODE == "bytes" and RANK == 1:
        dist.all_reduce(large)  # the larger one
    elif MODE == "sends":
        swap(large)
    else:
        reduce(small)
    reduce(small)
    torch.cuda.synchronize()  # the wait


def main():
    signal.alarm(90)  # ends NCCL's kernels too
    os.environ["NCCL_HOSTID"] = f"rank{RANK}"
    dist.init_process_group("nccl", timeout=datetime.timedelta(seconds=8 if MODE == "timeout" else 600))
    small, large = torch.zeros(1024, device="cuda"), torch.zeros(32 << 20, device="cuda")

    # NCCL connects ranks when an operation first needs them, and blocks the host for that.
    reduce(small)
    dist.broadcast(small, 0)
    for sender in (0, 1) if MODE == "sends" else ():
        (dist.send if RANK == sender else dist.recv)(large, 1 - RANK)
    reduce(large)
    torch.cuda.synchronize()

    healthy = {
        "ddp": lambda: train(10)[0],
        "graph": lambda: replay(small),
        "profile": profile,
        "time": lambda: train(500)[1],
    }
    result = healthy[MODE]() if MODE in healthy else go_wrong(small, large)
    if RANK == 0:
        print("result", result, flush=True)
    dist.destroy_process_group()


main()
