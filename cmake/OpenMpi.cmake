# Finds the Open MPI whose mpicc is on the PATH, or is named by -DMPI_C_COMPILER, and defines the
# target ompi_internals for code that uses its developer headers.
find_package(MPI REQUIRED COMPONENTS C)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

file(REAL_PATH "${MPI_C_COMPILER}" wrapper)
cmake_path(GET wrapper PARENT_PATH wrapper_folder)
find_program(OMPI_INFO ompi_info HINTS "${wrapper_folder}" NO_DEFAULT_PATH)
if(NOT OMPI_INFO)
  message(FATAL_ERROR "${MPI_C_COMPILER} is not Open MPI's. Name Open MPI 5's with -DMPI_C_COMPILER.")
endif()

execute_process(COMMAND "${OMPI_INFO}" --parsable --path all OUTPUT_VARIABLE paths ERROR_QUIET)
foreach(name prefix bindir libdir pkglibdir pkgincludedir sysconfdir)
  string(REGEX MATCH "path:${name}:([^\n]*)" _ "${paths}")
  string(TOUPPER ${name} upper)
  set(OMPI_${upper} "${CMAKE_MATCH_1}")
endforeach()
execute_process(COMMAND "${OMPI_INFO}" --version OUTPUT_VARIABLE banner ERROR_QUIET)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" OMPI_VERSION "${banner}")
if(OMPI_VERSION VERSION_LESS 5.0.7 OR OMPI_VERSION VERSION_GREATER_EQUAL 5.1)
  message(FATAL_ERROR "Godwit needs Open MPI 5.0.7 or a later 5.0, and ${OMPI_PREFIX} has "
    "${OMPI_VERSION}. Name another with -DMPI_C_COMPILER.")
endif()

# Open MPI's headers include those of three libraries, which must be the ones that it was built with.
execute_process(COMMAND "${OMPI_INFO}" --parsable OUTPUT_VARIABLE facts ERROR_QUIET)
string(REGEX MATCH "config:cli:([^\n]*)" _ "${facts}")
string(REGEX REPLACE "^ *\"|\" *$" "" configured_with "${CMAKE_MATCH_1}")
separate_arguments(configured_with UNIX_COMMAND "${configured_with}")
set(ENV{PKG_CONFIG_PATH} "${OMPI_LIBDIR}/pkgconfig:$ENV{PKG_CONFIG_PATH}")
set(libraries hwloc libevent pmix)
set(headers hwloc.h event.h pmix.h)
foreach(library header IN ZIP_LISTS libraries headers)
  set(prefix "${OMPI_PREFIX}")
  if(configured_with MATCHES "--with-${library}=(/[^;]*)")
    set(prefix "${CMAKE_MATCH_1}")
  endif()
  if(EXISTS "${prefix}/include/${header}" AND NOT prefix STREQUAL /usr)
    set(${library}_prefix "${prefix}")
    list(APPEND library_headers "${prefix}/include")
  endif()
endforeach()

# PMIx has a stable interface, so another copy's header serves where the installation has none.
if(NOT pmix_prefix)
  pkg_check_modules(PMIX REQUIRED pmix)
endif()
find_library(PMIX_LIBRARY pmix REQUIRED
  HINTS "${OMPI_LIBDIR}" ${pmix_prefix} ${PMIX_LIBRARY_DIRS} PATH_SUFFIXES lib lib64)
cmake_path(REPLACE_FILENAME PMIX_LIBRARY pmix OUTPUT_VARIABLE PMIX_PLUGINS)
find_library(OPAL_LIBRARY open-pal HINTS "${OMPI_LIBDIR}" REQUIRED)

set(GODWIT_OMPI_SOURCE "" CACHE PATH "Open MPI's source or tarball, if it has no developer headers")
set(GODWIT_OMPI_OPTIONS "" CACHE STRING "Further options for that source's configure")
set(GODWIT_OMPI_HEADERS "${PROJECT_BINARY_DIR}/ompi-headers" CACHE PATH
  "Where the headers made from that source are kept")
if(EXISTS "${OMPI_PKGINCLUDEDIR}/opal_config.h")
  set(developer_headers "${OMPI_PKGINCLUDEDIR}")
elseif(EXISTS "${GODWIT_OMPI_HEADERS}/opal_config.h")
  set(developer_headers "${GODWIT_OMPI_HEADERS}")
elseif(GODWIT_OMPI_SOURCE)
  include(OpenMpiHeaders)
  ompi_generate_headers("${GODWIT_OMPI_HEADERS}" "${configured_with}")
  set(developer_headers "${GODWIT_OMPI_HEADERS}")
else()
  message(FATAL_ERROR "The Open MPI in ${OMPI_PREFIX} has no developer headers. Add "
    "-DGODWIT_OMPI_SOURCE=DIR_OR_TARBALL, naming the source of Open MPI ${OMPI_VERSION}: the "
    "headers are then generated from it, with that installation's configure options.")
endif()

add_library(ompi_internals INTERFACE)
target_include_directories(ompi_internals SYSTEM INTERFACE "${developer_headers}"
  "${PROJECT_SOURCE_DIR}/cmake/ompi-stand-ins" ${library_headers} ${PMIX_INCLUDE_DIRS})
target_link_libraries(ompi_internals INTERFACE MPI::MPI_C "${OPAL_LIBRARY}" "${PMIX_LIBRARY}")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(ompi_internals INTERFACE -mcx16)
endif()
