add_library(godwit_link SHARED enable.cpp)
target_link_libraries(godwit_link PRIVATE godwit_environment ${CMAKE_DL_LIBS})
set_target_properties(godwit_link PROPERTIES SOVERSION 0 CXX_VISIBILITY_PRESET hidden)
godwit_shared_object(godwit_link ${GODWIT_LIB})

add_library(godwit_anchor STATIC anchor.c)
set_target_properties(godwit_anchor PROPERTIES POSITION_INDEPENDENT_CODE ON)
install(FILES $<TARGET_OBJECTS:godwit_anchor> DESTINATION ${GODWIT_LIB} RENAME godwit_anchor.o)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(GodwitConfigVersion.cmake COMPATIBILITY SameMinorVersion)
configure_file(godwit.pc.in godwit.pc @ONLY)
install(FILES libgodwit.ld DESTINATION ${GODWIT_LIB} RENAME libgodwit.so)
install(FILES GodwitConfig.cmake "${CMAKE_CURRENT_BINARY_DIR}/GodwitConfigVersion.cmake"
  DESTINATION ${GODWIT_LIB}/cmake/Godwit)
install(FILES "${CMAKE_CURRENT_BINARY_DIR}/godwit.pc" DESTINATION ${GODWIT_LIB}/pkgconfig)
