"""Rank 1 loops, sleeps or raises; the others wait for it in a sum."""

import ipaddress
import sys
import threading

from mpi4py import MPI


def loops():
    while True: pass  # spins  # fmt: skip # noqa: E701


def sleeps():
    threading.Event().wait()  # waits in the standard library


def raises():
    ipaddress.ip_address("nowhere")  # parses, and fails in the standard library


def step():
    print("started", flush=True)
    if MPI.COMM_WORLD.rank == 1:
        globals()[sys.argv[1]]()
    MPI.COMM_WORLD.Allreduce(MPI.IN_PLACE, [bytearray(4), MPI.INT])  # sums


step()
