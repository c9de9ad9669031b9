godwit_unit_test(bench_tests compare_test.cpp "${PROJECT_SOURCE_DIR}/src/cli/bench_compare.cpp")

# Every case checks its data on Godwit. No test looks at a time.
set(program "$<TARGET_FILE:godwit-bench>")
godwit_mpi_test(bench.data PROGRAM ${program} RANKS 2 ARGS --scale 0 --limit 200)
godwit_mpi_test(bench.applications PROGRAM ${program} RANKS 4 ARGS --scale 0 --limit 200 app)

add_library(faulty_put MODULE faulty_put.c)
target_link_libraries(faulty_put PRIVATE MPI::MPI_C)
add_test(NAME bench.driver COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/driver-test"
  "${GODWIT_COMMAND}" "${OMPI_BINDIR}/mpirun" ${program} "$<TARGET_FILE:faulty_put>")
set_tests_properties(bench.driver PROPERTIES LABELS mpi PROCESSORS 2 TIMEOUT 300)

# Each example is built as a user would build it, and fails if its result is wrong.
function(example_test wrapper source)
  cmake_path(GET source STEM name)
  set(source "${PROJECT_SOURCE_DIR}/docs/examples/${source}")
  add_custom_command(OUTPUT ${name} DEPENDS "${source}"
    COMMAND "${OMPI_BINDIR}/${wrapper}" -O2 -Wall -Werror "${source}" -o ${name})
  add_custom_target(example_${name} ALL DEPENDS ${name})
  godwit_mpi_test(example.${name} PROGRAM "${CMAKE_CURRENT_BINARY_DIR}/${name}" RANKS 2 ${ARGN})
  set_tests_properties(example.${name} PROPERTIES TIMEOUT 300)
endfunction()

example_test(mpicc demo.c)
example_test(mpicc ring.c)
example_test(mpicc early_partitions.c ARGS 3)
execute_process(COMMAND "${OMPI_BINDIR}/mpifort" --version RESULT_VARIABLE no_fortran
  OUTPUT_QUIET ERROR_QUIET)
if(no_fortran)
  message(STATUS "mpifort does not work, so the Fortran example is not tested")
else()
  example_test(mpifort histogram.f90)
endif()

# clang-tidy needs compile commands for the C examples; nothing builds this target.
add_library(examples_for_lint OBJECT EXCLUDE_FROM_ALL
  "${PROJECT_SOURCE_DIR}/docs/examples/demo.c" "${PROJECT_SOURCE_DIR}/docs/examples/ring.c"
  "${PROJECT_SOURCE_DIR}/docs/examples/early_partitions.c")
target_link_libraries(examples_for_lint PRIVATE MPI::MPI_C)
