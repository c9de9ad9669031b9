file(GLOB sources CONFIGURE_DEPENDS *.c)
godwit_mpi_suite(onesided ${sources})

if(TARGET mca_osc_godwit_rdma)
  set(served godwit_rdma_windows godwit_rma_mapped)
  foreach(ranks 1 2 4)
    godwit_mpi_test(onesided.ranks${ranks} SUITE onesided RANKS ${ranks} ARGS --mapped
      EXPECT ${served})
  endforeach()
  godwit_mpi_test(onesided.threads SUITE onesided THREADS MCA osc godwit_rdma EXPECT ${served})
  godwit_mpi_test(onesided.ob1 SUITE onesided MCA pml ob1 EXPECT ${served} godwit_p2p_messages=0)
  godwit_mpi_test(onesided.no_cma SUITE onesided THREADS MCA godwit_use_cma 0
    EXPECT ${served} godwit_rma_ring)
endif()
