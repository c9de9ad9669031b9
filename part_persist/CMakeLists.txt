file(GLOB sources CONFIGURE_DEPENDS *.cpp)
godwit_plugin(mca_part_godwit_persist ${sources})
