file(GLOB sources CONFIGURE_DEPENDS *.c)
godwit_mpi_suite(p2p ${sources})

if(TARGET mca_pml_godwit_cm)
  set(served godwit_p2p_messages godwit_p2p_shm)
  godwit_mpi_test(p2p.ranks1 SUITE p2p RANKS 1 EXPECT godwit_p2p_messages)
  godwit_mpi_test(p2p.ranks2 SUITE p2p RANKS 2 EXPECT ${served})
  godwit_mpi_test(p2p.ranks4 SUITE p2p EXPECT ${served})
  godwit_mpi_test(p2p.threads SUITE p2p THREADS EXPECT ${served})
  godwit_mpi_test(p2p.no_cma SUITE p2p MCA godwit_use_cma 0 EXPECT ${served})
  godwit_mpi_test(p2p.spawn SUITE p2p RANKS 2 MCA btl_tcp_if_include lo ONLY spawn
    EXPECT ${served})
  godwit_mpi_test(p2p.huge SUITE p2p RANKS 2 ONLY huge EXPECT ${served})
  godwit_mpi_test(p2p.under_stock_osc SUITE onesided MCA osc sm,rdma ONLY representative
    EXCEPT beyond_stock EXPECT ${served} godwit_rdma_windows=0)
endif()
