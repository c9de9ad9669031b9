# Compiler options, and the layout that the build folder and an installation share. Every path in
# it is relative, so an installation works wherever it is moved.
set(GODWIT_BIN bin)
set(GODWIT_LIB lib)
set(GODWIT_PLUGINS lib/godwit)
set(GODWIT_LIBEXEC libexec/godwit)

set(GODWIT_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
if(GODWIT_SANITIZE)
  add_compile_options(-fsanitize=${GODWIT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
    $<$<CXX_COMPILER_ID:GNU>:-Wno-tsan>) # Open MPI's headers have fences.
  add_link_options(-fsanitize=${GODWIT_SANITIZE})
endif()
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)

# godwit_precompile(TARGET HEADER...): reads the common standard headers, and these, once for all of
# a target's files, if it has enough to gain. Open MPI's headers are C and take no time.
function(godwit_precompile target)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  list(LENGTH sources count)
  set(headers algorithm array atomic functional map memory mutex optional span string unordered_map
    vector ${ARGN})
  list(TRANSFORM headers REPLACE ".+" "$<$<COMPILE_LANGUAGE:CXX>:<\\0$<ANGLE-R>>")
  if(count GREATER_EQUAL 5)
    target_precompile_headers(${target} PRIVATE ${headers})
  endif()
endfunction()

# Open MPI unloads plugins while it still holds pointers into them, hence nodelete.
function(godwit_shared_object target folder)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition -fno-plt)
  target_link_options(${target} PRIVATE LINKER:-z,defs LINKER:-z,nodelete LINKER:-Bsymbolic-functions)
  set_target_properties(${target} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}" VISIBILITY_INLINES_HIDDEN ON)
  godwit_precompile(${target})
  install(TARGETS ${target} LIBRARY DESTINATION ${folder})
endfunction()

add_custom_target(product) # The plugins and programs, without the tests.

# godwit_plugin(mca_FRAMEWORK_NAME SOURCE...)
function(godwit_plugin target)
  add_library(${target} MODULE ${ARGN})
  add_dependencies(product ${target})
  target_link_libraries(${target} PRIVATE godwit_core)
  set_target_properties(${target} PROPERTIES
    PREFIX "" CXX_VISIBILITY_PRESET hidden INSTALL_RPATH "$ORIGIN/..")
  godwit_shared_object(${target} ${GODWIT_PLUGINS})
endfunction()

# godwit_program(NAME FOLDER SOURCE...)
function(godwit_program target folder)
  add_executable(${target} ${ARGN})
  add_dependencies(product ${target})
  file(RELATIVE_PATH to_libraries "/${folder}" "/${GODWIT_LIB}")
  set_target_properties(${target} PROPERTIES
    RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/${folder}" INSTALL_RPATH "$ORIGIN/${to_libraries}")
  install(TARGETS ${target} RUNTIME DESTINATION ${folder})
endfunction()
