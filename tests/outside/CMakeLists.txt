# MPICH's and mpi4py's suites are fetched and run by ./dev suites. Only the Fortran program is here.
find_program(MPI_FORTRAN_WRAPPER mpifort HINTS "${OMPI_BINDIR}" NO_DEFAULT_PATH)
find_program(FORTRAN_COMPILER gfortran)
if(MPI_FORTRAN_WRAPPER AND FORTRAN_COMPILER AND NOT GODWIT_SANITIZE)
  set(source "${CMAKE_CURRENT_SOURCE_DIR}/f08.f90")
  set(program "${CMAKE_CURRENT_BINARY_DIR}/f08")
  # The harness supplies counter(); its main() is left in the archive.
  add_custom_command(OUTPUT "${program}" DEPENDS "${source}" mpi_harness VERBATIM
    COMMAND "${MPI_FORTRAN_WRAPPER}" "${source}" $<TARGET_FILE:mpi_harness> -o "${program}")
  add_custom_target(fortran_program ALL DEPENDS "${program}")
  if(TARGET mca_osc_godwit_rdma AND TARGET mca_pml_godwit_cm)
    godwit_mpi_test(outside.fortran PROGRAM "${program}" RANKS 3)
  endif()
endif()
