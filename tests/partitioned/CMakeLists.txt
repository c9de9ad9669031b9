file(GLOB sources CONFIGURE_DEPENDS *.c)
godwit_mpi_suite(partitioned ${sources})

if(TARGET mca_part_godwit_persist)
  set(served godwit_part_requests godwit_part_shm)
  godwit_mpi_test(partitioned.ranks1 SUITE partitioned RANKS 1 EXPECT godwit_part_requests)
  godwit_mpi_test(partitioned.ranks2 SUITE partitioned RANKS 2 EXPECT ${served})
  godwit_mpi_test(partitioned.ranks4 SUITE partitioned EXPECT ${served})
  godwit_mpi_test(partitioned.threads SUITE partitioned THREADS EXPECT ${served})
  godwit_mpi_test(partitioned.ob1 SUITE partitioned MCA pml ob1
    EXPECT ${served} godwit_p2p_messages=0)
  godwit_mpi_test(partitioned.no_cma SUITE partitioned THREADS MCA godwit_use_cma 0
    EXPECT godwit_part_requests)
endif()
