if(NOT TARGET mca_osc_godwit_ucx)
  return()
endif()

pkg_check_modules(UCX REQUIRED QUIET IMPORTED_TARGET ucx)
godwit_mpi_suite(ucx_outcomes outcomes.c)
target_link_libraries(ucx_outcomes_suite PRIVATE PkgConfig::UCX ${CMAKE_DL_LIBS})
set_target_properties(ucx_outcomes_suite PROPERTIES ENABLE_EXPORTS ON)

# Over tcp and shared memory UCX emulates RDMA, so nothing moves while the target is outside MPI.
set(over_tcp NODES ENV UCX_TLS=tcp,self)
set(proof_flush godwit_ucx_request_flushes godwit_ucx_request_atomics=0)
set(proof_atomic godwit_ucx_request_atomics godwit_ucx_request_flushes=0)
foreach(method flush atomic)
  set(${method} MCA osc godwit_ucx osc_godwit_ucx_request_method ${method}
    EXPECT godwit_ucx_windows godwit_ucx_messages godwit_ucx_puts godwit_ucx_gets ${proof_${method}})
  godwit_mpi_test(ucx.${method}.without_shm SUITE onesided RANKS 3 THREADS ${${method}}
    MCA godwit_use_shm 0 ENV UCX_TLS=sm,self EXCEPT absent_target)
  godwit_mpi_test(ucx.${method}.one_node SUITE onesided
    MCA osc godwit_ucx osc_godwit_ucx_request_method ${method}
    EXPECT godwit_ucx_windows godwit_rma_mapped godwit_ucx_endpoints=0)
  godwit_guest_mpi_test(ucx.${method} SUITE onesided RANKS 2 SHARED_NET ${${method}}
    MCA rmaps_default_mapping_policy node ENV UCX_TLS=rc_verbs,ud_verbs,self ONLY representative)
endforeach()
godwit_mpi_test(ucx.flush.tcp SUITE onesided ${over_tcp} ${flush} EXCEPT absent_target)
godwit_mpi_test(ucx.atomic.tcp SUITE onesided ${over_tcp} ${atomic} MCA pml ob1 EXCEPT absent_target)

set(forcing SUITE ucx_outcomes RANKS 2 ENV UCX_TLS=tcp,self MCA osc godwit_ucx godwit_use_shm 0)
godwit_mpi_test(ucx.flush.outcomes ${forcing} ARGS --method=flush)
godwit_mpi_test(ucx.atomic.outcomes ${forcing} MCA osc_godwit_ucx_request_method atomic
  ARGS --method=atomic EXCEPT flush_only)

# Unless it is named, it serves a window only where osc ucx would have.
set(stock_admitted SUITE onesided ONLY put ENV UCX_TLS=tcp,self MCA osc ^pt2pt)
set(any_device opal_common_ucx_tls any opal_common_ucx_devices any)
godwit_mpi_test(ucx.default.wins NODES ${stock_admitted} pml ucx ${any_device} EXPECT godwit_ucx_windows godwit_ucx_messages)
godwit_mpi_test(ucx.default.no_device NODES ${stock_admitted} opal_common_ucx_devices none
  EXPECT godwit_ucx_windows=0 godwit_rdma_windows)
godwit_mpi_test(ucx.default.one_node ${stock_admitted} ${any_device}
  EXPECT godwit_ucx_windows=0 godwit_rdma_windows)
godwit_mpi_test(ucx.default.stock_excluded SUITE onesided ONLY put ${over_tcp} MCA osc ^ucx ${any_device}
  EXPECT godwit_ucx_windows=0 godwit_rdma_windows)
foreach(test flush.tcp atomic.tcp flush.without_shm atomic.without_shm flush.outcomes atomic.outcomes default.wins)
  set_tests_properties(ucx.${test} PROPERTIES FAIL_REGULAR_EXPRESSION "UCX +(WARN|ERROR)")
endforeach()
