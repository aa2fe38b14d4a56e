"""What mpi4py does on two ranks with calls that an MPI may lack. Afterwards both ranks wait to receive."""

import mmap
import os
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
rank, peer = world.rank, 1 - world.rank
out, results = array("i", [rank + 1, rank + 3]), []


def attempt(name, call):
    got = array("i", [0] * 4)
    try:
        request = call(got)
        if request:
            request.Wait()
        results.append(f"{name} {list(got)}")
    except NotImplementedError:
        results.append(f"{name} is missing")
    except MPI.Exception as error:
        results.append(f"{name} fails with {MPI.Get_error_string(error.Get_error_class())}")


def persistent(got):
    request = world.Allreduce_init(out, [got, 2, MPI.INT])
    request.Start()
    return request


huge = mmap.mmap(-1, 2**32 + 8)  # never touched
attempt("Sendrecv", lambda got: world.Sendrecv(out, peer, recvbuf=got))
attempt("Iallgatherv", lambda got: world.Iallgatherv(out, [got, [2, 2], [2, 0], MPI.INT]))
attempt("Isendrecv", lambda got: world.Isendrecv(out, peer, recvbuf=got))
attempt("Allreduce_init", persistent)
attempt("Idup", lambda _: world.Idup(MPI.INFO_NULL)[1])
attempt("Flush_buffer", lambda _: MPI.Flush_buffer())
attempt("a large count", lambda _: MPI.COMM_SELF.Bcast([huge, MPI.BYTE]))
attempt("a large offset", lambda _: world.Allgatherv([out, 0, MPI.BYTE], [huge, [0, 0], [0, 2**32], MPI.BYTE]))
results.append(f"objects {world.allgather(rank)}")
if rank == 0:
    os.write(1, "".join(f"{line}\n" for line in results).encode())
if "HANG" in os.environ:
    os.write(1, b"started\n")
    world.Recv(out, peer, tag=9)
