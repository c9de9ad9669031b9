# Runs tests on the verbs emulator and on Soft-RoCE. docs/verbs-testing.md has examples.

# NAME=VALUE, for the ENV option of an MPI test or for a test's ENVIRONMENT property.
set(GODWIT_EMULATOR "LD_PRELOAD=${PROJECT_BINARY_DIR}/tests/libverbs_emulator.so")
set(GODWIT_EMULATOR_INCLUDE "${PROJECT_SOURCE_DIR}/tests/verbs_emulator/include")
set(GODWIT_GUEST_DIR "${PROJECT_BINARY_DIR}/tests/guest")

# godwit_guest_test(NAME COMMAND...): adds a command to the test "guest", which boots once for all.
# The command must succeed, and must make the device send packets.
function(godwit_guest_test name)
  # The guest hides some of the host's folders, so it uses copies of the scripts.
  string(REPLACE "${GODWIT_LAB}/" "${GODWIT_GUEST_DIR}/" words "${ARGN}")
  list(JOIN words "\n" lines)
  file(GENERATE OUTPUT "${GODWIT_GUEST_DIR}/${name}.command" CONTENT "${lines}\n")
  file(APPEND "${GODWIT_GUEST_DIR}/names" "${name}\n")
endfunction()

# godwit_guest_mpi_test(NAME OPTION...): the same, with the options of godwit_mpi_test.
function(godwit_guest_mpi_test name)
  godwit_mpi_command(command ${ARGN})
  godwit_guest_test(${name} ${command})
endfunction()

file(WRITE "${GODWIT_GUEST_DIR}/names" "")
foreach(script nodes guest-tests)
  configure_file("${GODWIT_LAB}/${script}" "${GODWIT_GUEST_DIR}/${script}" COPYONLY)
endforeach()
add_test(NAME guest COMMAND "${GODWIT_LAB}/guest-tests" WORKING_DIRECTORY "${GODWIT_GUEST_DIR}")
set_tests_properties(guest PROPERTIES LABELS guest TIMEOUT 1000 SKIP_RETURN_CODE 77)
