# What only Godwit's one-sided engine promises: its costs, and its atomic domain.
godwit_mpi_suite(rma atomic_domain.c round_trips.c scale.c)
target_include_directories(rma_suite PRIVATE "${GODWIT_EMULATOR_INCLUDE}")

godwit_mpi_test(rma.scale SUITE rma RANKS 8 ONLY scale MCA btl sm,self godwit_use_shm 0
  EXPECT godwit_rdma_windows)

add_executable(progress_hook progress_hook.cpp)
target_link_libraries(progress_hook PRIVATE godwit_core)
godwit_mpi_test(rma.progress_hook PROGRAM $<TARGET_FILE:progress_hook> RANKS 2 MCA pml ob1)

add_executable(restarts restarts.c)
target_link_libraries(restarts PRIVATE mpi_restarts)
godwit_mpi_test(rma.restarts PROGRAM $<TARGET_FILE:restarts> NODES MCA osc godwit_rdma)
set_tests_properties(rma.progress_hook rma.restarts PROPERTIES TIMEOUT 120)

if(NOT TARGET mca_btl_openib)
  return()
endif()

set(verbs MCA btl openib,sm,self)
set(xrc btl_openib_receive_queues X,4096,1024:X,12288,512:X,65536,512)
set(contend SUITE rma NODES ONLY atomic_domain EXPECT godwit_rma_lock_updates godwit_rma_nic_atomic)
godwit_mpi_test(rma.atomics_apart ${contend} ${verbs} ENV ${GODWIT_EMULATOR})
godwit_mpi_test(rma.atomics_apart_xrc ${contend} ${verbs} ${xrc} ENV ${GODWIT_EMULATOR})
godwit_mpi_test(rma.atomics_mixed ${contend} ${verbs} ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=atomics_mix=1)

# A target that has only lost its core must not count as absent.
godwit_mpi_test(rma.round_trips SUITE rma NODES ONLY round_trips ${verbs} godwit_patience 60000000
  ENV ${GODWIT_EMULATOR} EXPECT godwit_rma_rdma godwit_rma_message godwit_rma_taken_over=0)
godwit_mpi_test(rma.restarts_on_verbs PROGRAM $<TARGET_FILE:restarts> NODES ${verbs} osc godwit_rdma
  ENV ${GODWIT_EMULATOR})
set_tests_properties(rma.restarts_on_verbs PROPERTIES TIMEOUT 120)
