! Ranks 0 and 1 wait for each other on a reversed communicator, through the binding that the build picks.
program pair
#if BINDING == 2008
  use mpi_f08
  implicit none
  type(MPI_Comm) :: reversed
  type(MPI_Request) :: requests(1)
#else
#if BINDING == 90
  use mpi
  implicit none
#else
  implicit none
  include 'mpif.h'
#endif
  integer :: reversed, requests(1)
#endif
  integer :: rank, error
  double precision :: values(3)

  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, reversed, error)
  print '(a)', 'started'
  flush(6)
  if (rank == 0) then
    call MPI_Recv(values, 3, MPI_DOUBLE_PRECISION, 0, 7, reversed, MPI_STATUS_IGNORE, error) ! receives
  else
    call MPI_Irecv(values, 3, MPI_DOUBLE_PRECISION, 1, 8, reversed, requests(1), error)
    call MPI_Waitall(1, requests, MPI_STATUSES_IGNORE, error) ! waits
  end if
  call MPI_Finalize(error)
end program
