# Not built by default, and needs Clang:
#
#     ./dev build fuzz_rules
#     mkdir -p build/corpus && build/tests/fuzz/fuzz_rules -max_len=2000 build/corpus tests/errors tests/language rules
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

add_executable(fuzz_rules EXCLUDE_FROM_ALL rules.cpp)
reweave_compile_settings(fuzz_rules)
target_link_libraries(fuzz_rules PRIVATE fuzz_front reweave_compiler)

# The front end again, instrumented. Its symbols take precedence over those in the shared library.
set(front "${PROJECT_SOURCE_DIR}/compiler")
reweave_sources(sources "${front}/syntax" "${front}/check" "${front}/print")
add_library(fuzz_front OBJECT EXCLUDE_FROM_ALL ${sources} "${front}/compiler.cpp")
reweave_compile_settings(fuzz_front)
add_dependencies(fuzz_front reweave_grammar)
set_target_properties(fuzz_front PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
set_target_properties(fuzz_front fuzz_rules PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
target_include_directories(fuzz_front PRIVATE "${PROJECT_SOURCE_DIR}")
target_include_directories(fuzz_front SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/compiler/generated" "${ANTLR_INCLUDE_DIR}")
target_compile_definitions(fuzz_front PRIVATE _GLIBCXX_ASSERTIONS)
target_compile_options(fuzz_front PUBLIC -fsanitize=fuzzer-no-link,address -O1 -g1)
target_link_options(fuzz_front PUBLIC -fsanitize=fuzzer,address)
target_link_libraries(fuzz_front PUBLIC "${ANTLR_LIBRARY}")
