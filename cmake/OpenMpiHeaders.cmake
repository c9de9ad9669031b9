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

# Network, file-system and scheduler libraries are left out: they change no structure that Godwit
# uses, and their headers are often absent from the machine that builds.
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

# CUDA adds two fields to every BTL, and configure detects it only where the toolkit is installed.
function(ompi_match_cuda config_header)
  execute_process(COMMAND "${OMPI_INFO}" --parsable --param mpi all --level 9
    OUTPUT_VARIABLE parameters ERROR_QUIET)
  if(parameters MATCHES "built_with_cuda_support:value:true")
    file(READ "${config_header}" config)
    string(REGEX REPLACE "(#define OPAL_CUDA_(GDR_)?SUPPORT) 0" "\\1 1" config "${config}")
    file(WRITE "${config_header}" "${config}")
  endif()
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
  ompi_match_cuda("${work}/build/opal/include/opal_config.h")
  foreach(tree "${source}" "${work}/build")
    # The installation's own mpi.h stays in force.
    file(COPY "${tree}/opal" "${tree}/ompi" "${tree}/opal/include/" "${tree}/ompi/include/"
      DESTINATION "${work}/headers" FILES_MATCHING PATTERN "*.h"
      PATTERN mpi.h EXCLUDE PATTERN mpi-ext.h EXCLUDE)
  endforeach()
  file(COPY "${work}/headers/" DESTINATION "${folder}")
  file(REMOVE_RECURSE "${work}")
endfunction()
