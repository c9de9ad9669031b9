set(pml "${PROJECT_SOURCE_DIR}/pml_cm")
godwit_unit_test(pml_tests matcher_test.cpp defaults_test.cpp
  ${pml}/matcher.cpp ${pml}/defaults.cpp)
godwit_unit_test(pml_completion_tests completion_test.cpp)
set_property(TEST unit.pml_completion_tests APPEND PROPERTY ENVIRONMENT
  OMPI_MCA_pml=ob1 OMPI_MCA_btl=self)

set(tcp btl tcp,self)
set(loopback ${tcp} btl_tcp_if_include lo godwit_use_shm 0)
set(ofi mtl ofi opal_common_ofi_provider_include "tcp$<SEMICOLON>ofi_rxm")
godwit_mpi_test(pml.tcp SUITE p2p NODES THREADS MCA ${tcp} EXPECT godwit_p2p_shm godwit_p2p_btl)
godwit_mpi_test(pml.without_shm SUITE p2p RANKS 3 MCA ${loopback}
  EXPECT godwit_p2p_btl godwit_p2p_shm=0)
# That provider never completes a large message that it truncates, under stock cm either.
godwit_mpi_test(pml.ofi SUITE p2p RANKS 2 MCA ${ofi} EXCEPT truncation_stays_in_the_buffer
  EXPECT godwit_p2p_mtl godwit_p2p_shm=0)
godwit_mpi_test(pml.all_by_rendezvous SUITE p2p NODES MCA ${tcp}
  pml_godwit_cm_shm_eager_limit 0 pml_godwit_cm_network_eager_limit 0
  ONLY representative,datatypes,errors,buffered EXPECT godwit_p2p_shm godwit_p2p_btl)
# Only ranks that do not yield poll the ring from inside MPI_Recv, and share large copies.
godwit_mpi_test(pml.spinning SUITE p2p RANKS 2 MCA mpi_yield_when_idle 0
  ONLY representative,errors,buffers_from_alloc_mem,blocking_receive_waits_its_turn
  EXPECT godwit_p2p_shm)
godwit_mpi_test(pml.named SUITE p2p RANKS 2 MCA pml godwit_cm godwit_enable 0
  ONLY blocking_sends EXPECT godwit_p2p_shm)
godwit_mpi_test(pml.overruled SUITE p2p RANKS 2 MCA pml ob1
  ONLY blocking_sends EXPECT godwit_p2p_messages=0)
godwit_mpi_test(pml.leaves_a_winning_ucx SUITE p2p NODES ENV UCX_TLS=tcp,self
  MCA pml ^cm opal_common_ucx_tls any opal_common_ucx_devices any
  ONLY blocking_sends EXPECT godwit_p2p_messages=0)

godwit_mpi_suite(flow_control flow_control.c)
set(small_limit pml_godwit_cm_unexpected_limit 512k)
godwit_mpi_test(pml.flow_control.shm SUITE flow_control RANKS 2 MCA ${small_limit})
godwit_mpi_test(pml.flow_control.tcp SUITE flow_control RANKS 2 MCA ${small_limit} ${loopback})

add_executable(last_message last_message.c)
target_link_libraries(last_message PRIVATE mpi_restarts)
godwit_mpi_test(pml.sessions PROGRAM $<TARGET_FILE:last_message> RANKS 2 NODES
  MCA pml godwit_cm ${tcp} rmaps_default_mapping_policy node)
set_tests_properties(pml.sessions PROPERTIES TIMEOUT 120)

if(TARGET mca_btl_openib)
  godwit_mpi_test(pml.rdma SUITE p2p NODES MCA btl openib,self ENV ${GODWIT_EMULATOR}
    ONLY representative,errors,buffered,sizes_and_alignments EXPECT godwit_p2p_rdma)
endif()
