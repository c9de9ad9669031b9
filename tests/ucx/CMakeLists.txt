if(NOT TARGET mca_osc_godwit_ucx)
  return()
endif()

pkg_check_modules(UCX REQUIRED QUIET IMPORTED_TARGET ucx)
godwit_mpi_suite(ucx_outcomes outcomes.c)
target_link_libraries(ucx_outcomes_suite PRIVATE PkgConfig::UCX ${CMAKE_DL_LIBS})
set_target_properties(ucx_outcomes_suite PROPERTIES ENABLE_EXPORTS ON)
