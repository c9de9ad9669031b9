# What an installation holds beside the programs, and the packages that CPack makes of it.
configure_file(modulefile.in modulefile @ONLY)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/modulefile"
  DESTINATION share/modulefiles/godwit RENAME ${PROJECT_VERSION})
install(FILES completion.bash DESTINATION share/bash-completion/completions RENAME godwit)
install(FILES "${PROJECT_SOURCE_DIR}/docs/man/godwit.1" DESTINATION share/man/man1)
install(FILES "${PROJECT_SOURCE_DIR}/docs/man/godwit.7" DESTINATION share/man/man7)
install(FILES "${PROJECT_SOURCE_DIR}/README.md" "${PROJECT_SOURCE_DIR}/LICENSE"
  DESTINATION share/doc/godwit)
install(DIRECTORY "${PROJECT_SOURCE_DIR}/docs" DESTINATION share/doc/godwit PATTERN man EXCLUDE)

set(CPACK_PACKAGE_NAME godwit)
set(CPACK_PACKAGE_CONTACT "The Godwit project")
set(CPACK_PACKAGE_FILE_NAME godwit-${PROJECT_VERSION}-openmpi-${OMPI_VERSION}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)
set(CPACK_GENERATOR TGZ)

# A .deb can depend only on the distribution's own Open MPI.
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS AND OMPI_PREFIX STREQUAL /usr)
  list(APPEND CPACK_GENERATOR DEB)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION science)
  set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "Components that Open MPI loads when a job asks for them. Programs need no rebuild.")
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "openmpi-bin (>= ${OMPI_VERSION}), openmpi-bin (<< ${OMPI_VERSION}.1)")
  set(pmix_parameters "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/pmix2/share/pmix-mca-params.conf")
  foreach(script postinst postrm)
    configure_file(deb/${script}.in ${script} @ONLY)
    list(APPEND CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${CMAKE_CURRENT_BINARY_DIR}/${script}")
  endforeach()
  set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_SOURCE_DIR}/LinkPlugins.cmake")
  set(CPACK_GODWIT_PLUGINS "${GODWIT_PLUGINS}")
  set(CPACK_GODWIT_OMPI_PLUGINS "${OMPI_PKGLIBDIR}")
endif()
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
