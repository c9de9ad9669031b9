! Times MPI through mpi_f08 on two ranks, and prints lines of: case, nanoseconds.
module cases
  use, intrinsic :: iso_c_binding, only: c_ptr, c_f_pointer
  use mpi_f08
  implicit none
  integer, parameter :: batches = 9, rounds = 2000, most_words = 75000
  integer(MPI_ADDRESS_KIND), parameter :: start_of_window = 0, window_bytes = 4 * most_words
  real, asynchronous :: words(most_words), ordinary(most_words)
  real, pointer, asynchronous :: allocated(:)
  type(c_ptr) :: base
  type(MPI_Win) :: window
  type(MPI_Datatype) :: shape
  integer :: rank, length

contains

  subroutine describe(count, stride)
    integer, intent(in) :: count, stride
    call MPI_Type_vector(count, 1, stride, MPI_REAL, shape)
    call MPI_Type_commit(shape)
    length = count
  end subroutine

  subroutine measure(name, step)
    character(*), intent(in) :: name
    interface
      subroutine step()
      end subroutine
    end interface
    double precision :: least, start
    integer :: batch, round
    least = huge(least)
    do batch = 1, batches
      call MPI_Barrier(MPI_COMM_WORLD)
      start = MPI_Wtime()
      do round = 1, rounds
        call step()
      end do
      least = min(least, MPI_Wtime() - start)
    end do
    call MPI_Barrier(MPI_COMM_WORLD)
    call MPI_Type_free(shape)
    if (rank == 0) print '(2a, 1x, i0)', 'fortran/', name, nint(least / rounds * 1d9)
  end subroutine

  subroutine bounce()
    if (rank == 0) call MPI_Send(words, 1, shape, 1, 0, MPI_COMM_WORLD)
    call MPI_Recv(words, 1, shape, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE)
    if (rank == 0) return
    words(1) = words(1) + 1
    call MPI_Send(words, 1, shape, 0, 0, MPI_COMM_WORLD)
  end subroutine

  subroutine time_round_trips(name, count, stride)
    character(*), intent(in) :: name
    integer, intent(in) :: count, stride
    words = 0
    call describe(count, stride)
    call measure(name, bounce)
    if (nint(words(1)) /= batches * rounds) error stop 'wrong data'
  end subroutine

  subroutine accumulate()
    if (rank /= 0) return
    call MPI_Accumulate(words, length, MPI_REAL, 1, start_of_window, 1, shape, MPI_SUM, window)
    call MPI_Win_flush(1, window)
  end subroutine

  subroutine time_accumulates(name, memory, count, stride)
    character(*), intent(in) :: name
    real, intent(inout), asynchronous :: memory(:)
    integer, intent(in) :: count, stride
    words = 1
    memory = 0
    call MPI_Win_sync(window)
    call describe(count, stride)
    call measure('accumulate/' // name, accumulate)
    call MPI_Win_sync(window)
    if (rank == 1 .and. nint(memory(1)) /= batches * rounds) error stop 'wrong data'
  end subroutine

  subroutine time_window(name, memory)
    character(*), intent(in) :: name
    real, intent(inout), asynchronous :: memory(:)
    call MPI_Win_lock_all(0, window)
    call time_accumulates(name // '/20', memory, 5, 1)
    call time_accumulates(name // '/20000', memory, 5000, 1)
    call time_accumulates(name // '/row_of_70', memory, 70, 7)
    call MPI_Win_unlock_all(window)
    call MPI_Win_free(window)
  end subroutine
end module

program bindings
  use cases
  implicit none

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call time_round_trips('round_trip/20', 5, 1)
  call time_round_trips('round_trip/20000', 5000, 1)
  call time_round_trips('round_trip/300000', most_words, 1)
  call time_round_trips('round_trip/row_of_700', 700, 7)
  call MPI_Win_allocate(window_bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, base, window)
  call c_f_pointer(base, allocated, [most_words])
  call time_window('allocate', allocated)
  call MPI_Win_create(ordinary, window_bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, window)
  call time_window('array', ordinary)
  call MPI_Finalize()
end program
