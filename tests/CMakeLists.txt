find_package(GTest REQUIRED)
set(GODWIT_PEERS "" CACHE PATH "Folder of other MPI installations, for the tests that need one")
set(GODWIT_COMMAND "$<TARGET_FILE:godwit>")
set(GODWIT_LAB "${CMAKE_CURRENT_SOURCE_DIR}/lab")
include(MpiTests)

add_custom_target(unit_tests)

# godwit_unit_test(NAME SOURCE...): a GoogleTest program that runs without mpirun.
function(godwit_unit_test name)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE godwit_core GTest::gtest_main)
  target_include_directories(${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_compile_options(${name} PRIVATE -O1) # Halves the time to build them.
  godwit_precompile(${name} gtest/gtest.h)
  add_dependencies(unit_tests ${name})
  add_test(NAME unit.${name} COMMAND ${name} --gtest_brief=1)
  set_tests_properties(unit.${name} PROPERTIES LABELS unit TIMEOUT 300)
endfunction()

include(VerbsTests)

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
list(TRANSFORM folders REPLACE "/CMakeLists.txt$" "")
foreach(folder IN LISTS folders)
  add_subdirectory("${folder}")
endforeach()
