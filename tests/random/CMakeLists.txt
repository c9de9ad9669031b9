file(GLOB sources CONFIGURE_DEPENDS *.c)
godwit_mpi_suite(random ${sources})

# random_test(TRANSPORT OPTION...). ./dev random reruns each of these with more programs.
function(random_test transport)
  godwit_mpi_test(random.${transport} SUITE random ${ARGN} EXPECT godwit_part_requests)
endfunction()

set(one_node EXPECT godwit_rdma_windows godwit_rma_mapped godwit_p2p_shm)
random_test(ranks2 RANKS 2 ${one_node})
random_test(ranks4 ${one_node})
random_test(no_cma RANKS 3 THREADS MCA godwit_use_cma 0 ${one_node})
random_test(tcp NODES MCA btl tcp,self EXPECT godwit_rma_message godwit_p2p_btl)
random_test(tcp_pair NODES RANKS 2 MCA btl tcp,self rmaps_default_mapping_policy node
  EXPECT godwit_rma_message)
random_test(ofi RANKS 2 MCA mtl ofi opal_common_ofi_provider_include "tcp$<SEMICOLON>ofi_rxm"
  EXPECT godwit_rdma_windows godwit_p2p_mtl)

if(TARGET mca_btl_openib)
  set(verbs ENV ${GODWIT_EMULATOR} MCA btl openib,self EXPECT godwit_rma_rdma godwit_p2p_btl)
  set(xrc MCA btl_openib_receive_queues X,4096,1024:X,12288,512:X,65536,512)
  random_test(verbs NODES ${verbs} ENV VERBS_EMULATOR=delay_us=50)
  random_test(xrc NODES THREADS ${verbs} ${xrc})
  random_test(xrc_loopback RANKS 3 ${verbs} ${xrc} MCA godwit_use_shm 0)
endif()

if(TARGET mca_osc_godwit_ucx)
  set(ucx MCA pml ucx osc godwit_ucx opal_common_ucx_tls any opal_common_ucx_devices any
    EXPECT godwit_ucx_windows)
  random_test(ucx RANKS 3 ${ucx})
  random_test(ucx_tcp NODES ${ucx} ENV UCX_TLS=tcp,self)
endif()
