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

set(ENV{PKG_CONFIG_PATH} "${OMPI_LIBDIR}/pkgconfig:$ENV{PKG_CONFIG_PATH}")
pkg_check_modules(PMIX REQUIRED IMPORTED_TARGET pmix)
find_library(OPAL_LIBRARY open-pal HINTS "${OMPI_LIBDIR}" REQUIRED)

add_library(ompi_internals INTERFACE)
target_include_directories(ompi_internals SYSTEM INTERFACE
  "${OMPI_PKGINCLUDEDIR}" "${PROJECT_SOURCE_DIR}/cmake/ompi-stand-ins")
target_link_libraries(ompi_internals INTERFACE MPI::MPI_C "${OPAL_LIBRARY}" PkgConfig::PMIX)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  target_compile_options(ompi_internals INTERFACE -mcx16)
endif()
