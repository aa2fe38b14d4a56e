"""A wait for more requests than the log lists still leads to the right rank."""

from harness import OPEN_MPI
from mpi_support import diagnose, first


def test_the_one_missing_message_of_a_long_waitall_names_its_sender(job):
    assert first(diagnose(job, OPEN_MPI, 3, OPEN_MPI.build("mpi/many_requests.c"))) == ("straggler", [2])
