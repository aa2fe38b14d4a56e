"""Launches GPU work from PyTorch as the argument says, and waits for it. All kernels end by themselves."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def wait_for_flag(flag, nanoseconds):
    end = tl.extra.cuda.globaltimer() + nanoseconds
    while (tl.load(flag, volatile=True) == 0) & (tl.extra.cuda.globaltimer() < end):  # SPINS
        pass


def with_triton():
    wait_for_flag[(1,)](torch.zeros(1, device="cuda"), 10 * 10**9)  # triton


def with_index():
    torch.zeros(4, device="cuda")[torch.tensor([9], device="cuda")] = 1  # index


def with_graph_and_profiler():
    numbers = torch.arange(8.0, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        numbers.mul_(2)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        graph.replay()
        graph.replay()
        numbers.add_(1)
        torch.cuda.synchronize()
    print(numbers.sum().item(), sum("elementwise" in event.name for event in profile.events()))


globals()[f"with_{sys.argv[1]}"]()
torch.cuda.synchronize()
