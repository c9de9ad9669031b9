# Builds suites of MPI cases and registers runs of them. docs/testing.md has examples.

add_custom_target(mpi_suites)

# godwit_mpi_suite(NAME SOURCE...): the program NAME_suite, with main() from tests/support.
function(godwit_mpi_suite name)
  add_executable(${name}_suite ${ARGN})
  add_dependencies(mpi_suites ${name}_suite)
  target_link_libraries(${name}_suite PRIVATE mpi_harness)
  set_target_properties(${name}_suite PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
endfunction()

# godwit_mpi_command(VARIABLE SUITE name [OPTION...]): the command line of one run.
#   SUITE name          onesided, p2p, partitioned, random, ...
#   PROGRAM path        in place of SUITE, a program that does not use the harness
#   RANKS n             4 unless given
#   NODES               two nodes, through tests/lab/nodes; SHARED_NET in the Soft-RoCE guest
#   THREADS             MPI_THREAD_MULTIPLE, which also admits the cases tagged "threads"
#   MCA name value...   MCA parameters
#   ENV NAME=VALUE...   environment of the ranks
#   ONLY word...        the cases with these names or tags
#   EXCEPT word...      leaves out the cases with these names or tags
#   EXPECT rule...      on MPI_T counters, summed over the ranks: a, a>5, a<5, a=0, a+b>0
#   ARGS argument...    further arguments of the suite, such as --flavor=create_malloc
function(godwit_mpi_command variable)
  cmake_parse_arguments(PARSE_ARGV 1 run "NODES;SHARED_NET;THREADS" "SUITE;PROGRAM;RANKS"
    "MCA;ENV;ONLY;EXCEPT;EXPECT;ARGS")
  if(DEFINED run_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "Unknown options of an MPI test: ${run_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT run_RANKS)
    set(run_RANKS 4)
  endif()
  if(run_SUITE)
    set(run_PROGRAM "$<TARGET_FILE:${run_SUITE}_suite>")
  endif()

  if(run_SUITE STREQUAL "p2p" AND (run_NODES OR run_SHARED_NET))
    # Between nodes it makes mpirun write past an array (connect_release in PRRTE 3.0.8).
    list(APPEND run_EXCEPT connect)
  endif()

  set(command "${GODWIT_COMMAND}" exec)
  if(run_SHARED_NET)
    list(APPEND command "${GODWIT_LAB}/nodes" --shared-net)
  elseif(run_NODES)
    list(APPEND command "${GODWIT_LAB}/nodes")
  else()
    list(APPEND command "${OMPI_BINDIR}/mpirun" --allow-run-as-root --oversubscribe --bind-to none)
  endif()
  list(APPEND command -n ${run_RANKS})
  if(NOT "mpi_yield_when_idle" IN_LIST run_MCA)
    list(APPEND command --mca mpi_yield_when_idle 1)
  endif()
  while(NOT "${run_MCA}" STREQUAL "")
    list(POP_FRONT run_MCA name value)
    list(APPEND command --mca "${name}" "${value}")
  endwhile()
  foreach(setting IN LISTS run_ENV)
    list(APPEND command -x "${setting}")
  endforeach()

  list(APPEND command "${run_PROGRAM}" ${run_ARGS})
  if(run_THREADS)
    list(APPEND command --threads)
  endif()
  foreach(option ONLY EXCEPT EXPECT)
    if(run_${option})
      string(TOLOWER ${option} flag)
      list(JOIN run_${option} "," words)
      list(APPEND command "--${flag}=${words}")
    endif()
  endforeach()
  set(${variable} "${command}" PARENT_SCOPE)
endfunction()

# godwit_mpi_test(NAME OPTION...): registers that command with CTest, labelled "mpi" and with the
# name of its suite. It sets no time limit, since the harness has one for each case.
function(godwit_mpi_test name)
  cmake_parse_arguments(PARSE_ARGV 1 run "" "SUITE" "")
  if((ARGN MATCHES "openib" AND NOT TARGET mca_btl_openib) OR
     (ARGN MATCHES "godwit_ucx" AND NOT TARGET mca_osc_godwit_ucx))
    return() # That optional component is not built.
  endif()
  godwit_mpi_command(command ${ARGN})
  add_test(NAME ${name} COMMAND ${command})
  set_tests_properties(${name} PROPERTIES LABELS "mpi;${run_SUITE}" PROCESSORS 2)
endfunction()
