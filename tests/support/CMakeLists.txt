add_library(mpi_harness STATIC checks.c counters.c helpers.c main.c options.c shape.c usage.c
  window.c)
target_include_directories(mpi_harness PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(mpi_harness PUBLIC _GNU_SOURCE)
target_compile_options(mpi_harness PUBLIC -O1 -g)
target_link_libraries(mpi_harness PUBLIC MPI::MPI_C Threads::Threads)

add_library(mpi_restarts STATIC restarts.c)
target_include_directories(mpi_restarts PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(mpi_restarts PRIVATE _GNU_SOURCE)
target_link_libraries(mpi_restarts PUBLIC MPI::MPI_C)
