"""An MPI program by ctypes alone, for any Python. Rank 1 does what the argument says; the others wait for it."""

import asyncio
import atexit
import ctypes
import os
import sys
import threading
import time

WORLD = 0x44000000  # MPICH's
mpi = ctypes.CDLL("libmpich.so.12")
libc = ctypes.CDLL(None)


def started():
    print("started", flush=True)


def größe_数_𠀀():
    started()
    for _ in iter(int, 1): pass  # spins  # fmt: skip # noqa: E701


@ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
def compare(_left, _right):
    return größe_数_𠀀()  # compares


class Batch:
    def __init__(self, last):
        if last:
            libc.qsort((ctypes.c_int * 2)(), 2, 4, compare)  # sorts


def batches():
    for number in range(100):  # often enough for the interpreter to specialize the call
        yield Batch(number == 99)  # yields


async def café():
    await asyncio.sleep(0)
    for _ in batches():  # iterates
        pass


async def serve():
    await café()  # awaits


def nap(ready):
    ready.release()
    time.sleep(600)  # naps


def loops():
    ready = threading.Semaphore(0)
    threading.Thread(target=nap, args=(ready,), daemon=True).start()
    ready.acquire()
    asyncio.run(serve())  # runs


def holds_the_gil():
    started()
    ctypes.PyDLL(None).sleep(600)  # holds


def descend(depth):
    if depth:
        descend(depth - 1)  # descends
    started()
    time.sleep(600)  # rests


def recurses():
    descend(900)


def load(secret):
    raise KeyError(secret)  # throws


def raises():
    ctypes.pythonapi.Py_AtExit(mpi.MPI_Finalize)  # as mpi4py does
    started()
    load("open" + "sesame".upper())  # loads


def raises_with_a_handler():
    atexit.register(mpi.MPI_Finalize)
    started()
    load(0)


def crashes():
    ctypes.string_at(8)  # faults


def outlives_a_crash():
    if os.fork() == 0:
        crashes()
    os.wait()
    load(0)


def aborts():
    mpi.MPI_Abort(WORLD, 3)  # gives up


def main():
    rank = ctypes.c_int()
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_rank(WORLD, ctypes.byref(rank))
    if rank.value == 1:
        globals()[sys.argv[1]]()  # chooses
    started()
    if rank.value == 3:
        mpi.MPI_Barrier(WORLD)  # meets elsewhere
    else:
        mpi.MPI_Barrier(WORLD)  # meets here


main()  # starts
