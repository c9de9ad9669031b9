# Defines Godwit::godwit. A program that links it runs on Godwit's components under plain mpirun.
if(NOT TARGET Godwit::godwit)
  get_filename_component(_godwit_library "${CMAKE_CURRENT_LIST_DIR}/../../libgodwit.so" ABSOLUTE)
  add_library(Godwit::godwit SHARED IMPORTED)
  set_target_properties(Godwit::godwit PROPERTIES
    IMPORTED_LOCATION "${_godwit_library}" IMPORTED_SONAME libgodwit_link.so.0)
  unset(_godwit_library)
endif()
