add_executable(served served.c)
target_link_libraries(served PRIVATE MPI::MPI_C)

# godwit_script_tests(LABEL SCRIPT): one test for each function test_NAME. See harness.sh.
function(godwit_script_tests label script)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${script})
  file(STRINGS ${script} names REGEX "^test_[a-z_]+\\(\\)")
  list(TRANSFORM names REPLACE "^test_([a-z_]+).*" "\\1")
  foreach(name IN LISTS names)
    add_test(NAME ${label}.${name} COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/${script}" ${name})
    set_tests_properties(${label}.${name} PROPERTIES LABELS ${label} TIMEOUT 300 SKIP_RETURN_CODE 77
      ENVIRONMENT "BUILD=${PROJECT_BINARY_DIR};SOURCE=${PROJECT_SOURCE_DIR};PEERS=${GODWIT_PEERS};SERVED=$<TARGET_FILE:served>"
      ENVIRONMENT_MODIFICATION "PATH=path_list_prepend:${OMPI_BINDIR};PATH=path_list_prepend:${PROJECT_BINARY_DIR}/${GODWIT_BIN}")
  endforeach()
endfunction()

godwit_script_tests(cli command_test.sh)
godwit_script_tests(cli loading_test.sh)
