# For ./dev fuzz. The parsers are compiled again here, so that only they are instrumented.
add_executable(parser_fuzzer EXCLUDE_FROM_ALL parser_fuzzer.cpp)
target_include_directories(parser_fuzzer PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(parser_fuzzer PRIVATE godwit_core)
if(CMAKE_CXX_COMPILER_ID STREQUAL Clang)
  target_sources(parser_fuzzer PRIVATE
    "${PROJECT_SOURCE_DIR}/src/mca/setting.cpp" "${PROJECT_SOURCE_DIR}/btl_openib/queue_spec.cpp")
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(parser_fuzzer PRIVATE -O1 -g -D_GLIBCXX_ASSERTIONS ${sanitizers})
  target_link_options(parser_fuzzer PRIVATE ${sanitizers})
endif()
