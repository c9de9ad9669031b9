pkg_check_modules(UCX QUIET IMPORTED_TARGET ucx>=1.15)
if(NOT UCX_FOUND)
  message(STATUS "UCX 1.15 or later was not found, so osc godwit_ucx is left out")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
godwit_plugin(mca_osc_godwit_ucx ${sources})
target_link_libraries(mca_osc_godwit_ucx PRIVATE PkgConfig::UCX ${CMAKE_DL_LIBS})
