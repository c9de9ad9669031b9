godwit_unit_test(channel_tests channel_test.cpp)

add_executable(btl_check btl_check.cpp)
target_link_libraries(btl_check PRIVATE godwit_core)
add_test(NAME net.btl.tcp COMMAND "${GODWIT_LAB}/nodes" -n 4 --mca pml ob1 --mca btl tcp,sm,self
  $<TARGET_FILE:btl_check> messages)
set_tests_properties(net.btl.tcp PROPERTIES TIMEOUT 120)

# In a folder of its own, so that no other job finds it and nothing installs it.
set(chaos_folder "${CMAKE_CURRENT_BINARY_DIR}/plugins")
add_library(mca_osc_chaos MODULE chaos_component.cpp)
target_link_libraries(mca_osc_chaos PRIVATE godwit_core)
target_link_options(mca_osc_chaos PRIVATE LINKER:-z,nodelete)
set_target_properties(mca_osc_chaos PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY "${chaos_folder}")
