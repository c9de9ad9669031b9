if(NOT TARGET mca_btl_openib)
  return()
endif()

godwit_unit_test(openib_tests queue_spec_test.cpp handshake_test.cpp)
target_link_libraries(openib_tests PRIVATE openib_logic)

godwit_mpi_suite(openib direct.cpp data_path.c registration.c xrc.c)
target_link_libraries(openib_suite PRIVATE godwit_core)
target_include_directories(openib_suite PRIVATE "${GODWIT_EMULATOR_INCLUDE}")

set(P btl_openib_receive_queues P,128,256,192,128:P,4096,32:P,65536,16)
set(S btl_openib_receive_queues S,256,1024:S,4096,512:S,12288,256:S,65536,64)
set(X btl_openib_receive_queues X,4096,1024:X,12288,512:X,65536,512)
set(udcm btl_openib_cpc_include udcm)
set(rdmacm btl_openib_cpc_include rdmacm)
set(stock pml ob1 osc rdma,sm)
set(one_rank_a_node rmaps_default_mapping_policy node)

include(suites.cmake)
include(failures.cmake)

# The module alone. The job's own messages go over tcp, so they neither connect nor count.
set(beside_tcp ${stock} btl openib,tcp,self btl_openib_exclusivity 0)
foreach(case srqs_have_their_completion_queue first_put_goes_inline request_names_its_sender
    neighbours_share_one_receiving_qp local_messages_name_the_right_srq
    first_transfers_wait_for_srq_numbers waiting_connections_start)
  godwit_mpi_test(openib.xrc.${case} SUITE openib NODES ONLY xrc_${case} MCA ${beside_tcp} ${X}
    ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=connect_delay_us=20000)
endforeach()
foreach(queues P S X)
  godwit_mpi_test(openib.direct.${queues} SUITE openib NODES ONLY direct MCA ${beside_tcp} ${${queues}}
    ENV ${GODWIT_EMULATOR})
endforeach()
foreach(method udcm rdmacm)
  godwit_mpi_test(openib.absent_ranks.${method} SUITE openib NODES ONLY absent_ranks_connect_and_post
    MCA ${beside_tcp} ${${method}} ENV ${GODWIT_EMULATOR})
endforeach()
godwit_mpi_test(openib.atomics_mix SUITE openib RANKS 1 ONLY atomic_flags_tell_the_truth
  ARGS --atomics_mix=1 MCA ${stock} btl openib,self ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=atomics_mix=1)

set(footprint_queues P S X)
set(footprint_qps 9 12 4)
foreach(queues qps IN ZIP_LISTS footprint_queues footprint_qps)
  godwit_mpi_test(openib.footprint.${queues} SUITE openib NODES ONLY footprint ARGS --qps=${qps}
    MCA ${beside_tcp} ${${queues}} ENV ${GODWIT_EMULATOR})
endforeach()

godwit_mpi_test(openib.registration SUITE openib RANKS 2 ONLY registration
  MCA ${stock} btl openib,self ENV ${GODWIT_EMULATOR})
godwit_guest_mpi_test(openib.registration SUITE openib RANKS 2 ONLY registration
  MCA ${stock} btl openib,self)

godwit_mpi_test(openib.sessions PROGRAM $<TARGET_FILE:last_message> RANKS 2 NODES
  MCA ${stock} btl openib,self ${one_rank_a_node} ENV ${GODWIT_EMULATOR} VERBS_EMULATOR=delay_us=2000)
set_tests_properties(openib.sessions PROPERTIES TIMEOUT 120)

add_test(NAME openib.probe COMMAND godwit-verbs-probe)
set_tests_properties(openib.probe PROPERTIES LABELS openib ENVIRONMENT "${GODWIT_EMULATOR}"
  PASS_REGULAR_EXPRESSION "\"emu0\",.*\"xrc\": true,.*\"atomics\": \"hca\",.*\"state\": \"active\"")
