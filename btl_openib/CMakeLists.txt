pkg_check_modules(VERBS IMPORTED_TARGET libibverbs>=1.11 librdmacm>=1.2 hwloc>=2)
if(NOT VERBS_FOUND)
  message(NOTICE "btl openib is left out: it needs the headers of libibverbs and librdmacm "
    "(rdma-core 32 or later) and of hwloc")
  return()
endif()

# What needs neither verbs nor a running Open MPI, so that unit tests can link it.
add_library(openib_logic OBJECT handshake.cpp pair_handshake.cpp xrc_handshake.cpp queue_spec.cpp)
target_link_libraries(openib_logic PRIVATE godwit_core)
set_target_properties(openib_logic PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)

godwit_plugin(mca_btl_openib
  capabilities.cpp component.cpp device.cpp engine.cpp fragment_pool.cpp module.cpp parameters.cpp port.cpp
  queue_pair.cpp rdmacm_connector.cpp receive_queue.cpp registration_cache.cpp send_queue.cpp
  service_thread.cpp transport.cpp ud_connector.cpp)
target_link_libraries(mca_btl_openib PRIVATE openib_logic PkgConfig::VERBS)

find_package(nlohmann_json REQUIRED)
godwit_program(godwit-verbs-probe ${GODWIT_LIBEXEC} probe.cpp)
target_link_libraries(godwit-verbs-probe PRIVATE PkgConfig::VERBS nlohmann_json::nlohmann_json)
