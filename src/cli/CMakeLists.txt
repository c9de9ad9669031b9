find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
add_compile_options(-Og) # Nothing here is hot, and this halves the time to build it.

# Shared with the library in ../link.
add_library(godwit_environment STATIC environment.cpp)
set_target_properties(godwit_environment PROPERTIES
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden)
target_compile_definitions(godwit_environment PUBLIC
  GODWIT_VERSION="${PROJECT_VERSION}" GODWIT_PLUGINS="${GODWIT_PLUGINS}"
  GODWIT_LIBEXEC="${GODWIT_LIBEXEC}" GODWIT_OMPI_VERSION="${OMPI_VERSION}"
  GODWIT_OMPI_PREFIX="${OMPI_PREFIX}" GODWIT_OMPI_BINDIR="${OMPI_BINDIR}"
  GODWIT_OMPI_SYSCONFDIR="${OMPI_SYSCONFDIR}" GODWIT_PMIX_PLUGINS="${PMIX_PLUGINS}")

# The command links no MPI library, so that it starts at once and works where one is broken.
file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/environment.cpp$")
godwit_program(godwit ${GODWIT_BIN} ${cli_sources})
target_include_directories(godwit PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(godwit PRIVATE godwit_environment CLI11::CLI11 nlohmann_json::nlohmann_json)

godwit_program(godwit-probe ${GODWIT_LIBEXEC} probe/main.cpp)
target_link_libraries(godwit-probe PRIVATE godwit_core nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
