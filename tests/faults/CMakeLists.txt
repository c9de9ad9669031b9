godwit_mpi_suite(faults killed.c shortage.c)
add_executable(forbid_cma forbid_cma.c)
set_target_properties(forbid_cma PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")

# fault_test(NAME "CONFINE_OPTION..." OPTION...), where the options are godwit_mpi_command's.
function(fault_test name confinement)
  separate_arguments(confinement)
  godwit_mpi_command(command ${ARGN})
  add_test(NAME faults.${name} COMMAND
    "${CMAKE_CURRENT_SOURCE_DIR}/confine" ${confinement} "${PROJECT_BINARY_DIR}" ${command})
  set_tests_properties(faults.${name} PROPERTIES
    LABELS "mpi;faults" SKIP_RETURN_CODE 77 PROCESSORS 2 TIMEOUT 300)
endfunction()

if(TARGET mca_osc_godwit_rdma AND TARGET mca_pml_godwit_cm AND TARGET mca_part_godwit_persist)
  foreach(moment holding_a_lock in_one_sided_transfer in_message in_partitioned_round)
    fault_test(killed_${moment} --killed SUITE faults RANKS 3 ONLY killed_${moment})
  endforeach()

  set(served godwit_rdma_windows godwit_p2p_messages godwit_part_requests)
  set(mixed SUITE random RANKS 3 ARGS --programs=25 EXPECT ${served})
  fault_test(ordinary_user "" ${mixed} godwit_rma_mapped)
  fault_test(cma_refused --no-cma ${mixed})
  fault_test(not_dumpable --not-dumpable ${mixed})
  fault_test(small_shm --shm=64m ${mixed})
  fault_test(few_descriptors --limit=nofile=96 ${mixed})
  fault_test(no_locked_memory --limit=memlock=0 ${mixed})
  fault_test(two_jobs --twice ${mixed})
  set(absent RANKS 2 ONLY absent_target)
  fault_test(cma_refused_absent_target --no-cma SUITE onesided ${absent} EXPECT godwit_rdma_windows)
  fault_test(not_dumpable_absent_target --not-dumpable SUITE onesided ${absent}
    EXPECT godwit_rdma_windows)
  fault_test(cma_refused_absent_sender --no-cma SUITE partitioned ${absent}
    EXPECT godwit_part_requests)

  set(shortage SUITE faults RANKS 2 EXPECT godwit_rdma_windows)
  fault_test(shortages "" ${shortage})
  fault_test(shortages_with_small_shm --shm=64m ${shortage})
  if(NOT GODWIT_SANITIZE) # Sanitizers reserve terabytes.
    fault_test(small_address_space --limit=as=1500000000 ${mixed})
    fault_test(shortages_with_small_address_space --limit=as=1500000000 ${shortage})
  endif()
endif()
