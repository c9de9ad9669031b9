# One shared library, so that the state of the layers exists once in a process.
file(GLOB core_sources CONFIGURE_DEPENDS mca/*.cpp core/*.cpp shm/*.cpp net/*.cpp rma/*.cpp)
add_library(godwit_core SHARED ${core_sources})
target_include_directories(godwit_core PUBLIC "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(godwit_core PUBLIC ompi_internals Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(godwit_core PRIVATE GODWIT_OMPI_PREFIX="${OMPI_PREFIX}"
  GODWIT_VERSION_MAJOR=${PROJECT_VERSION_MAJOR} GODWIT_VERSION_MINOR=${PROJECT_VERSION_MINOR}
  GODWIT_VERSION_PATCH=${PROJECT_VERSION_PATCH})
godwit_shared_object(godwit_core ${GODWIT_LIB})

godwit_plugin(mca_mpool_godwit mpool/component.cpp)
add_subdirectory(cli)
add_subdirectory(link)
