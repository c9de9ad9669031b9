# Makes the developer headers that most installations of Open MPI lack, by configuring the same
# version's source as that installation was configured. Nothing of Open MPI is compiled.

function(ompi_unpack_source work result)
  cmake_path(ABSOLUTE_PATH GODWIT_OMPI_SOURCE BASE_DIRECTORY "${PROJECT_SOURCE_DIR}" OUTPUT_VARIABLE source)
  if(EXISTS "${source}" AND NOT IS_DIRECTORY "${source}")
    file(ARCHIVE_EXTRACT INPUT "${source}" DESTINATION "${work}/source")
    file(GLOB source LIST_DIRECTORIES true "${work}/source/*")
  endif()
  if(NOT EXISTS "${source}/configure" OR NOT EXISTS "${source}/ompi/mca")
    message(FATAL_ERROR "GODWIT_OMPI_SOURCE must be Open MPI's release tarball or the folder that it "
      "unpacks to, and ${GODWIT_OMPI_SOURCE} is neither. In a git checkout, run autogen.pl first.")
  endif()
  file(STRINGS "${source}/VERSION" version REGEX "^(major|minor|release)=")
  list(TRANSFORM version REPLACE ".*=" "")
  list(JOIN version "." version)
  if(NOT version VERSION_EQUAL OMPI_VERSION)
    message(FATAL_ERROR "${GODWIT_OMPI_SOURCE} is the source of Open MPI ${version}, but "
      "${OMPI_PREFIX} has ${OMPI_VERSION}. Give the source of ${OMPI_VERSION}.")
  endif()
  set(${result} "${source}" PARENT_SCOPE)
endfunction()

# Network, file-system and scheduler libraries are left out: their headers are often absent from the
# machine that builds. ompi_match_installation restores what they change.
function(ompi_configure_options given result)
  list(FILTER given INCLUDE REGEX
    "^--(enable|disable)-|^--with(out)?-(max-|ft|threads|argobots|qthreads|timer|platform|mpi-param-check)")
  list(FILTER given EXCLUDE REGEX "^--enable-(mpi-java|mca-)")
  find_program(OMPI_FORTRAN_COMPILER NAMES $ENV{FC} gfortran flang ifx nvfortran)
  if(NOT OMPI_FORTRAN_COMPILER)
    list(APPEND given --disable-mpi-fortran)
  endif()
  foreach(library hwloc libevent pmix)
    if(${library}_prefix)
      list(APPEND given "--with-${library}=${${library}_prefix}")
    else()
      list(APPEND given --with-${library}=external)
    endif()
  endforeach()
  separate_arguments(extra UNIX_COMMAND "${GODWIT_OMPI_OPTIONS}")
  set(${result} ${given} --without-prrte --disable-io-romio --disable-oshmem --disable-sphinx
    --disable-dependency-tracking ${extra} PARENT_SCOPE)
endfunction()

# Two layouts follow the libraries that configure finds, so they are taken from the installation.
function(ompi_match_installation config_header)
  file(READ "${config_header}" config)
  execute_process(COMMAND "${OMPI_INFO}" --parsable --all OUTPUT_VARIABLE facts ERROR_QUIET)

  # CUDA adds two fields to every BTL.
  set(cuda 0)
  if(facts MATCHES "built_with_cuda_support:value:true")
    set(cuda 1)
  endif()
  string(REGEX REPLACE "(#define OPAL_CUDA_(GDR_)?SUPPORT) [01]" "\\1 ${cuda}" config "${config}")

  # A process has one endpoint slot for each of these that was built. Godwit uses only the BML's,
  # which is the first.
  set(slots 0)
  foreach(owner "bml:r2" "mtl:(ofi|psm2)" "(coll|mtl|osc):portals4" "osc:ucx" "pml:ucx")
    if(facts MATCHES "mca:${owner}:version:")
      math(EXPR slots "${slots} + 1")
    endif()
  endforeach()
  string(REGEX REPLACE "#define OMPI_PROC_ENDPOINT_TAG_(MTL|PORTALS4|UCX|PML) [0-9]+" "" config "${config}")
  string(REGEX REPLACE "(#define OMPI_PROC_ENDPOINT_TAG_MAX) [0-9]+" "\\1 ${slots}" config "${config}")
  file(WRITE "${config_header}" "${config}")
endfunction()

# Lays the headers out in `folder` as --with-devel-headers would.
function(ompi_generate_headers folder given_options)
  set(work "${PROJECT_BINARY_DIR}/ompi-configure")
  file(REMOVE_RECURSE "${work}")
  file(MAKE_DIRECTORY "${work}/build")
  ompi_unpack_source("${work}" source)
  ompi_configure_options("${given_options}" options)
  message(STATUS "Configuring Open MPI ${OMPI_VERSION} for its headers, which takes a few minutes")
  execute_process(COMMAND "${source}/configure" ${options} WORKING_DIRECTORY "${work}/build"
    OUTPUT_FILE "${work}/configure.log" ERROR_FILE "${work}/configure.log" RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "Open MPI's configure failed: see ${work}/configure.log. "
      "-DGODWIT_OMPI_OPTIONS=\"...\" gives it further options.")
  endif()
  ompi_match_installation("${work}/build/opal/include/opal_config.h")
  foreach(tree "${source}" "${work}/build")
    # The installation's own mpi.h stays in force.
    file(COPY "${tree}/opal" "${tree}/ompi" "${tree}/opal/include/" "${tree}/ompi/include/"
      DESTINATION "${work}/headers" FILES_MATCHING PATTERN "*.h"
      PATTERN mpi.h EXCLUDE PATTERN mpi-ext.h EXCLUDE)
  endforeach()
  file(COPY "${work}/headers/" DESTINATION "${folder}")
  file(REMOVE_RECURSE "${work}")
endfunction()
