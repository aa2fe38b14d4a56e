"""Does a little GPU work with the framework that the argument names, and prints the result."""

import sys

import numpy

NUMBERS = numpy.arange(1 << 16, dtype=numpy.float64) % 16


def with_torch():
    import torch

    host = torch.from_numpy(NUMBERS)
    assert int(torch.cuda.cudart().cudaHostRegister(host.data_ptr(), NUMBERS.nbytes, 0)) == 0
    total = (host.cuda() ** 2).sum()
    torch.cuda.synchronize()
    return total.item()


def with_cupy():
    import cupy

    cupy.cuda.runtime.hostRegister(NUMBERS.ctypes.data, NUMBERS.nbytes, 0)
    total = (cupy.asarray(NUMBERS) * cupy.asarray(NUMBERS)).sum()
    cupy.cuda.Device().synchronize()
    return total.item()


def with_jax():
    import jax

    assert jax.default_backend() == "gpu"
    return jax.numpy.square(jax.numpy.asarray(NUMBERS, dtype="int32")).sum().block_until_ready().item()


def with_numba():
    """Copies only: Numba's kernel compiler does not load with every NumPy."""
    from numba import cuda

    with cuda.pinned(NUMBERS):
        on_gpu = cuda.to_device(NUMBERS)
        cuda.synchronize()
        return (on_gpu.copy_to_host() ** 2).sum()


def with_nccl():
    """One rank, because NCCL refuses two on one GPU."""
    import torch
    from torch import distributed

    distributed.init_process_group("nccl", store=distributed.HashStore(), rank=0, world_size=1)
    squares = torch.from_numpy(NUMBERS).cuda() ** 2
    received = torch.zeros_like(squares)
    distributed.all_reduce(squares)
    distributed.all_to_all_single(received, squares)
    total = received.sum().item()
    distributed.destroy_process_group()
    return total


print(int(globals()[f"with_{sys.argv[1]}"]()))
