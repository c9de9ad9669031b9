file(GLOB sources CONFIGURE_DEPENDS *.cpp)
godwit_unit_test(core_tests ${sources})
