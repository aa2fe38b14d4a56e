"""Ranks 0 and 1 wait for each other on a reversed communicator. Python loads the MPI with RTLD_LOCAL."""

from mpi4py import MPI

rank = MPI.COMM_WORLD.rank
backwards = MPI.COMM_WORLD.Split(0, -rank)
print("started", flush=True)
if rank == 0:
    backwards.recv(source=0, tag=7)
else:
    backwards.Irecv(bytearray(24), source=1, tag=8).Wait()
