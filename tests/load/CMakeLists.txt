file(GLOB sources CONFIGURE_DEPENDS *.c)
godwit_mpi_suite(load ${sources})

# ./dev load runs the same cases at full size.
if(TARGET mca_osc_godwit_rdma AND TARGET mca_pml_godwit_cm AND TARGET mca_part_godwit_persist)
  set(served godwit_rdma_windows godwit_p2p_shm godwit_part_requests)
  godwit_mpi_test(load.one_percent SUITE load RANKS 2 ARGS --percent=1 EXPECT ${served})
  godwit_mpi_test(load.ranks16 SUITE random RANKS 16 ARGS --programs=5 EXPECT ${served})
  set_tests_properties(load.ranks16 PROPERTIES LABELS "mpi;load")
endif()
