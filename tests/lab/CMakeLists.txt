# For ./dev instructions. The meter stands in for two functions of the C library, hence the exports.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  add_executable(mpi_instructions EXCLUDE_FROM_ALL instructions/mpi.c instructions/meter.c)
  target_link_libraries(mpi_instructions PRIVATE MPI::MPI_C)
  add_executable(verbs_instructions EXCLUDE_FROM_ALL instructions/verbs.c instructions/meter.c)
  target_link_libraries(verbs_instructions PRIVATE MPI::MPI_C ibverbs)
  set_target_properties(mpi_instructions verbs_instructions PROPERTIES
    ENABLE_EXPORTS ON RUNTIME_OUTPUT_DIRECTORY "${GODWIT_GUEST_DIR}")
  configure_file(instructions/contenders "${GODWIT_GUEST_DIR}/contenders" COPYONLY)
endif()
