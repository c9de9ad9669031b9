find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

# The command links no MPI library, so that it starts at once and works where one is broken.
file(GLOB cli_sources CONFIGURE_DEPENDS *.cpp)
godwit_program(godwit ${GODWIT_BIN} ${cli_sources})
target_link_libraries(godwit PRIVATE CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(godwit PRIVATE
  GODWIT_VERSION="${PROJECT_VERSION}" GODWIT_PLUGINS="${GODWIT_PLUGINS}"
  GODWIT_LIBEXEC="${GODWIT_LIBEXEC}" GODWIT_OMPI_VERSION="${OMPI_VERSION}"
  GODWIT_OMPI_PREFIX="${OMPI_PREFIX}" GODWIT_OMPI_BINDIR="${OMPI_BINDIR}"
  GODWIT_OMPI_SYSCONFDIR="${OMPI_SYSCONFDIR}" GODWIT_PMIX_PLUGINS="${PMIX_PLUGINS}")
