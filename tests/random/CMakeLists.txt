file(GLOB sources CONFIGURE_DEPENDS *.c)
godwit_mpi_suite(random ${sources})

if(TARGET mca_osc_godwit_rdma AND TARGET mca_pml_godwit_cm AND TARGET mca_part_godwit_persist)
  set(served godwit_rma_mapped godwit_p2p_shm godwit_part_requests)
  godwit_mpi_test(random.ranks2 SUITE random RANKS 2 EXPECT ${served})
  godwit_mpi_test(random.ranks4 SUITE random EXPECT ${served})
  godwit_mpi_test(random.no_cma SUITE random RANKS 3 THREADS MCA godwit_use_cma 0 EXPECT ${served})
endif()
