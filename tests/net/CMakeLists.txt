godwit_unit_test(channel_tests channel_test.cpp)

add_executable(btl_check btl_check.cpp)
target_link_libraries(btl_check PRIVATE godwit_core)
add_test(NAME net.btl.tcp COMMAND "${GODWIT_LAB}/nodes" -n 4 --mca pml ob1 --mca btl tcp,sm,self
  $<TARGET_FILE:btl_check> messages)
set_tests_properties(net.btl.tcp PROPERTIES TIMEOUT 120)
