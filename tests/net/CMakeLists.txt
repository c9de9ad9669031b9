godwit_unit_test(channel_tests channel_test.cpp)

set(verbs btl openib,sm,self)
set(srq btl_openib_receive_queues S,4096,256:S,12288,128:S,65536,128)
set(xrc btl_openib_receive_queues X,4096,1024:X,12288,512:X,65536,512)
set(uct btl uct,sm,self btl_uct_memory_domains rxe0 btl_uct_transports rc_verbs,ud_verbs)

# The channel alone.
add_executable(btl_check btl_check.cpp)
target_link_libraries(btl_check PRIVATE godwit_core)
set(check PROGRAM $<TARGET_FILE:btl_check> NODES)
godwit_mpi_test(net.channel.tcp ${check} MCA pml ob1 osc sm part persist btl tcp,sm,self ARGS messages)
set_tests_properties(net.channel.tcp PROPERTIES TIMEOUT 120)

# The one-sided suite across nodes. Without RDMA nothing moves while the target is outside MPI.
set(by_messages EXPECT godwit_rdma_windows godwit_rma_message godwit_net_rdma_transfers=0)
godwit_mpi_test(net.tcp SUITE onesided NODES THREADS MCA btl tcp,sm,self EXCEPT absent_target
  ${by_messages})
godwit_mpi_test(net.tcp_pair SUITE onesided NODES RANKS 2 MCA btl tcp,self
  rmaps_default_mapping_policy node EXCEPT absent_target ${by_messages})
godwit_mpi_test(net.unfreed_window SUITE onesided NODES RANKS 2 MCA btl tcp,self
  rmaps_default_mapping_policy node ONLY window_left_to_finalize ${by_messages})
set_tests_properties(net.unfreed_window PROPERTIES TIMEOUT 60)
godwit_mpi_test(net.ofi SUITE onesided NODES ONLY representative
  MCA btl ofi,tcp,sm,self opal_common_ofi_provider_include sockets opal_common_ofi_provider_exclude none
  EXPECT godwit_rdma_windows godwit_net_rdma_transfers)
godwit_mpi_test(net.without_shm SUITE onesided RANKS 3 MCA btl sm,self godwit_use_shm 0
  EXCEPT absent_target ${by_messages})

# A pml that starts no BTL.
godwit_mpi_test(net.under_pml_cm SUITE onesided NODES ONLY representative
  MCA pml cm mtl ofi opal_common_ofi_provider_include "tcp$<SEMICOLON>ofi_rxm" ${by_messages})
if(TARGET mca_osc_godwit_ucx)
  godwit_mpi_test(net.under_pml_ucx SUITE onesided NODES ONLY representative ENV UCX_TLS=tcp,self
    MCA pml ucx osc godwit_rdma opal_common_ucx_tls any opal_common_ucx_devices any ${by_messages})
endif()

# A network that delays, reorders and refuses. The plugin has a folder of its own, so that no
# other job finds it and nothing installs it.
set(chaos_folder "${CMAKE_CURRENT_BINARY_DIR}/plugins")
add_library(mca_osc_chaos MODULE chaos_component.cpp)
target_link_libraries(mca_osc_chaos PRIVATE godwit_core)
target_link_options(mca_osc_chaos PRIVATE LINKER:-z,nodelete)
set_target_properties(mca_osc_chaos PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${chaos_folder}")

function(chaos_test name)
  godwit_mpi_test(${name} SUITE onesided RANKS 3 MCA osc chaos godwit_use_shm 0 ${ARGN})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "OMPI_MCA_mca_base_component_path=${chaos_folder}:SYSTEM_DEFAULT")
endfunction()
chaos_test(net.chaos.messages btl sm,self THREADS EXCEPT absent_target
  EXPECT godwit_chaos_windows godwit_net_backlogged godwit_net_emulated_transfers)

if(NOT TARGET mca_btl_openib)
  return()
endif()

godwit_mpi_test(net.channel.verbs ${check} MCA pml ob1 osc sm part persist ${verbs}
  ENV ${GODWIT_EMULATOR} ARGS rdma)
set_tests_properties(net.channel.verbs PROPERTIES TIMEOUT 120)

set(by_rdma EXPECT godwit_net_rdma_transfers godwit_net_emulated_transfers=0 godwit_rma_rdma)
set(emulated SUITE onesided ENV ${GODWIT_EMULATOR} ${by_rdma} godwit_rma_taken_over)
godwit_mpi_test(net.verbs.srq ${emulated} NODES THREADS MCA ${verbs} ${srq})
godwit_mpi_test(net.verbs.xrc ${emulated} NODES MCA ${verbs} ${xrc})
godwit_mpi_test(net.verbs.xrc_loopback ${emulated} RANKS 3 MCA btl openib,self ${xrc} godwit_use_shm 0)
chaos_test(net.chaos.rdma ${verbs} ENV ${GODWIT_EMULATOR} ${by_rdma} godwit_chaos_windows)

# Soft-RoCE, over Godwit's BTL and over Open MPI's own for UCX.
set(in_guest SUITE onesided SHARED_NET ONLY representative ${by_rdma} godwit_rdma_windows)
godwit_guest_mpi_test(net.openib ${in_guest} MCA ${verbs})
if(TARGET mca_osc_godwit_ucx)
  godwit_guest_mpi_test(net.uct ${in_guest} MCA ${uct})
endif()
