! Messages and windows through the mpi_f08 bindings. Partitions are absent, because Open MPI 5.0.7
! declares MPI_Psend_init and MPI_Precv_init there without their info argument.
program f08
  use, intrinsic :: iso_c_binding
  use mpi_f08
  implicit none
  integer, parameter :: n = 1200
  integer :: rank, ranks, next, previous, i

  interface
    integer(c_long_long) function counter(name) bind(c)
      import :: c_char, c_long_long
      character(kind=c_char) :: name(*)
    end function
  end interface

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  next = modulo(rank + 1, ranks)
  previous = modulo(rank - 1, ranks)
  call pass_messages()
  call use_window()
  call check(counter('godwit_p2p_messages'//c_null_char) > 0, 'Godwit carried no message')
  call check(counter('godwit_rdma_windows'//c_null_char) > 0, 'Godwit made no window')
  call MPI_Finalize()

contains

  subroutine check(condition, complaint)
    logical, intent(in) :: condition
    character(*), intent(in) :: complaint
    if (.not. condition) error stop complaint
  end subroutine

  subroutine pass_messages()
    double precision, asynchronous :: sent(n), received(n)
    type(MPI_Request) :: request
    type(MPI_Message) :: message
    type(MPI_Status) :: status
    integer :: count
    sent = [(rank + i, i = 1, n)]
    call MPI_Issend(sent, n, MPI_DOUBLE_PRECISION, next, 7, MPI_COMM_WORLD, request)
    call MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, message, status)
    call MPI_Mrecv(received, n, MPI_DOUBLE_PRECISION, message, status)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call MPI_Get_count(status, MPI_DOUBLE_PRECISION, count)
    call check(status%MPI_SOURCE == previous .and. status%MPI_TAG == 7 .and. count == n, 'status')
    call check(all(nint(received) == [(previous + i, i = 1, n)]), 'message')
    call check(request == MPI_REQUEST_NULL .and. message == MPI_MESSAGE_NULL, 'handles')
  end subroutine

  subroutine use_window()
    integer, pointer, asynchronous :: mine(:)
    integer, asynchronous :: ones(n), fetched(n)
    integer(MPI_ADDRESS_KIND), parameter :: start = 0, bytes = 4 * n
    type(c_ptr) :: base
    type(MPI_Win) :: win
    type(MPI_Request) :: request
    call MPI_Alloc_mem(bytes, MPI_INFO_NULL, base)
    call c_f_pointer(base, mine, [n])
    call MPI_Win_create(mine, bytes, 4, MPI_INFO_NULL, MPI_COMM_WORLD, win)
    mine = 100 * rank
    ones = 1
    call MPI_Win_fence(0, win)
    call MPI_Accumulate(ones, n, MPI_INTEGER, next, start, n, MPI_INTEGER, MPI_SUM, win)
    call MPI_Win_fence(MPI_MODE_NOSUCCEED, win)
    call check(all(mine == 100 * rank + 1), 'accumulate')
    call MPI_Barrier(MPI_COMM_WORLD)
    call MPI_Win_lock_all(0, win)
    call MPI_Rget(fetched, n, MPI_INTEGER, next, start, n, MPI_INTEGER, win, request)
    call MPI_Wait(request, MPI_STATUS_IGNORE)
    call check(all(fetched == 100 * next + 1), 'get')
    call MPI_Win_unlock_all(win)
    call MPI_Win_free(win)
    call MPI_Free_mem(mine)
  end subroutine
end program
