# Standard MPI only, so `mpicc -O2 *.c` builds the same program for any other library.
file(GLOB sources CONFIGURE_DEPENDS *.c)
godwit_program(godwit-bench ${GODWIT_LIBEXEC} ${sources})
target_link_libraries(godwit-bench PRIVATE MPI::MPI_C Threads::Threads)
target_compile_options(godwit-bench PRIVATE -O2) # As for the peers.
add_dependencies(godwit godwit-bench)
