# `./dev fuzz` builds and runs this. It needs Clang, and is of use only in a build with AddressSanitizer.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  return()
endif()

add_executable(fuzz_rules EXCLUDE_FROM_ALL rules.cpp)
reweave_internal_target(fuzz_rules QUICK)
target_link_libraries(fuzz_rules PRIVATE reweave_compiler)
target_link_options(fuzz_rules PRIVATE -fsanitize=fuzzer)

# The sanitizers' runtime ignores the counters, so one build of the front end serves the tests too.
if(REWEAVE_SANITIZE MATCHES "address")
  target_compile_options(reweave_front PRIVATE -fsanitize-coverage=inline-8bit-counters,pc-table)
endif()
