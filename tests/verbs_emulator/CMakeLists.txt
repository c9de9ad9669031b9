if(NOT TARGET mca_btl_openib)
  return()
endif()

add_library(verbs_emulator MODULE
  connection_manager.cpp device.cpp events.cpp fabric.cpp process.cpp queue_pair.cpp queues.cpp
  requester.cpp settings.cpp transfer.cpp)
# It stands for hardware, so sanitizers do not look inside.
target_compile_options(verbs_emulator PRIVATE -O1 -g1 -fno-sanitize=all -fno-semantic-interposition)
target_link_options(verbs_emulator PRIVATE -fno-sanitize=all LINKER:-z,defs LINKER:-Bsymbolic)
set_target_properties(verbs_emulator PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
target_include_directories(verbs_emulator PRIVATE include)

# One program checks the emulator and Soft-RoCE alike. What only the emulator has, it skips there.
add_executable(verbs_conformance
  tests/conformance_test.cpp tests/connection_manager_test.cpp tests/emulator_test.cpp tests/rig.cpp)
target_compile_options(verbs_conformance PRIVATE -O0)
target_include_directories(verbs_conformance PRIVATE include)
target_link_libraries(verbs_conformance PRIVATE GTest::gtest_main ibverbs rdmacm)
add_dependencies(verbs_conformance verbs_emulator)

add_test(NAME verbs.emulator COMMAND verbs_conformance --gtest_brief=1)
add_test(NAME verbs.emulator_roce_late COMMAND verbs_conformance --gtest_brief=1 --gtest_filter=Verbs.*:Cm.*)
set_tests_properties(verbs.emulator verbs.emulator_roce_late PROPERTIES
  LABELS verbs TIMEOUT 120 ENVIRONMENT "${GODWIT_EMULATOR}")
set_property(TEST verbs.emulator_roce_late APPEND PROPERTY
  ENVIRONMENT VERBS_EMULATOR=roce=1,delay_us=500,short_polls=1,atomics_mix=1)
godwit_guest_test(conformance $<TARGET_FILE:verbs_conformance> --gtest_filter=Verbs.*:Cm.*)
