! Every rank adds its samples to a histogram on rank 0, with no receive on the other side.
!
!   mpifort histogram.f90 -o histogram && godwit exec mpirun -n 2 ./histogram
program histogram
  use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
  use mpi_f08
  implicit none
  integer, parameter :: bins = 8, samples = 100 * bins
  integer, asynchronous :: one = 1
  integer, pointer, asynchronous :: counts(:)
  integer :: rank, ranks, sample, bytes
  type(c_ptr) :: memory
  type(MPI_Win) :: window

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  call MPI_Type_size(MPI_INTEGER, bytes)
  call MPI_Win_allocate(int(bins * bytes, MPI_ADDRESS_KIND), bytes, MPI_INFO_NULL, &
                        MPI_COMM_WORLD, memory, window)
  call c_f_pointer(memory, counts, [bins])
  counts = 0

  call MPI_Win_fence(0, window)
  do sample = 1, samples
    call MPI_Accumulate(one, 1, MPI_INTEGER, 0, int(mod(3 * sample + rank, bins), MPI_ADDRESS_KIND), &
                        1, MPI_INTEGER, MPI_SUM, window)
  end do
  call MPI_Win_fence(0, window)

  if (rank == 0) then
    print '(a, *(1x, i0))', 'counts:', counts
    if (any(counts /= ranks * samples / bins)) error stop 'a sample is lost'
  end if
  call MPI_Win_free(window)
  call MPI_Finalize()
end program histogram
