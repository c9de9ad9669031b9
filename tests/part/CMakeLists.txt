godwit_unit_test(part_tests logic_test.cpp
  "${PROJECT_SOURCE_DIR}/part_persist/ledger.cpp" "${PROJECT_SOURCE_DIR}/part_persist/stage_choice.cpp")
godwit_mpi_suite(part cases.c)

set(by_shm godwit_part_shm godwit_part_message=0)
set(by_messages godwit_part_message godwit_part_rdma=0)
set(by_rdma godwit_part_rdma godwit_part_message=0)
set(ucx EXCEPT sessions MCA pml ucx pml_ucx_tls any pml_ucx_devices any) # It has no sessions.
set(verbs btl openib,self)

godwit_mpi_test(part.shm SUITE part RANKS 2 EXPECT ${by_shm})
godwit_mpi_test(part.messages SUITE part RANKS 2 EXCEPT pulled
  MCA godwit_use_shm 0 pml ob1 btl sm,self EXPECT ${by_messages})
godwit_mpi_test(part.rdma SUITE part RANKS 2
  MCA godwit_use_shm 0 ${verbs} ENV ${GODWIT_EMULATOR} EXPECT ${by_rdma})

# The portable suite on the paths that its own folder does not cover.
godwit_mpi_test(partitioned.unstaged SUITE partitioned THREADS RANKS 2
  MCA part_godwit_persist_stage_limit 0 EXPECT ${by_shm})
godwit_mpi_test(partitioned.ucx SUITE partitioned ${ucx} ENV UCX_TLS=sm,self EXPECT ${by_shm})

set(over_tcp SUITE partitioned NODES EXCEPT absent_target EXPECT ${by_messages})
godwit_mpi_test(partitioned.tcp.cm ${over_tcp} THREADS MCA pml godwit_cm btl tcp,self)
godwit_mpi_test(partitioned.tcp.ob1 ${over_tcp} MCA pml ob1 btl tcp,sm,self)
godwit_mpi_test(partitioned.tcp.ucx ${over_tcp} ${ucx} ENV UCX_TLS=tcp,self)

godwit_mpi_test(partitioned.verbs SUITE partitioned NODES THREADS
  MCA ${verbs} ENV ${GODWIT_EMULATOR} EXPECT ${by_rdma})
godwit_mpi_test(partitioned.verbs_xrc SUITE partitioned RANKS 2
  MCA godwit_use_shm 0 ${verbs} btl_openib_receive_queues X,4096,1024:X,12288,512:X,65536,512
  ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=delay_us=20 EXPECT ${by_rdma})

# Naming the component leaves Open MPI no other to fall back on.
add_executable(part_sessions sessions.c)
target_link_libraries(part_sessions PRIVATE mpi_restarts)
godwit_mpi_test(part.sessions PROGRAM "$<TARGET_FILE:part_sessions>" RANKS 2
  MCA part godwit_persist)
godwit_mpi_test(part.sessions_rdma PROGRAM "$<TARGET_FILE:part_sessions>" RANKS 2 NODES
  MCA part godwit_persist ${verbs} ENV ${GODWIT_EMULATOR})

godwit_mpi_test(part.mixed_components PROGRAM "${CMAKE_CURRENT_SOURCE_DIR}/stock-on-rank-1" RANKS 2
  ARGS "$<TARGET_FILE:part_sessions>")
set_tests_properties(part.mixed_components PROPERTIES
  PASS_REGULAR_EXPRESSION "rank 1 on [^ ]+ does not use part godwit_persist.*--mca part persist")
set_tests_properties(part.sessions_rdma PROPERTIES ENVIRONMENT NODES_SLOTS=1)
set_tests_properties(part.sessions part.sessions_rdma part.mixed_components PROPERTIES TIMEOUT 120)
