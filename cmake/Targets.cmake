# Settings that all of Reweave's own targets share. None of them reaches a project that links Reweave.

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

function(reweave_compile_settings target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF
                                             VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/runtime"
                                               "${PROJECT_SOURCE_DIR}/runtime/include")
  # Contraction into FMA would make folded constants depend on the machine that built Reweave.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wno-missing-field-initializers
                         -ffp-contract=off -fno-semantic-interposition $<$<CONFIG:>:-O2>
                         $<$<BOOL:${REWEAVE_WERROR}>:-Werror>)
  if(NOT CMAKE_DISABLE_PRECOMPILE_HEADERS) # programs too, so that they can share the libraries' one
    target_compile_options(${target} PRIVATE -fPIC)
  endif()
  # Otherwise a program's own, perhaps unoptimised, copies of templates would replace a library's.
  target_link_options(${target} PRIVATE "$<$<STREQUAL:$<TARGET_PROPERTY:TYPE>,SHARED_LIBRARY>:LINKER:-Bsymbolic-functions>")
  if(REWEAVE_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${REWEAVE_SANITIZE} -fno-sanitize-recover=all -g1)
    target_link_options(${target} PUBLIC -fsanitize=${REWEAVE_SANITIZE})
  endif()
endfunction()

# Two precompiled headers serve every target: compilers refuse one built at another level of optimisation.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/empty.cpp" CONTENT "")
function(reweave_headers_target holder)
  add_library(${holder} OBJECT EXCLUDE_FROM_ALL "${PROJECT_BINARY_DIR}/empty.cpp")
  reweave_compile_settings(${holder})
  target_precompile_headers(${holder} PRIVATE "${PROJECT_SOURCE_DIR}/cmake/standard_headers.hpp")
  target_compile_options(${holder} PRIVATE "$<$<CXX_COMPILER_ID:Clang>:SHELL:-Xclang -fno-pch-timestamp>" ${ARGN})
endfunction()
reweave_headers_target(reweave_headers)
if(REWEAVE_QUICK OR REWEAVE_TESTS)
  reweave_headers_target(reweave_headers_quick -O0)
endif()

# QUICK marks code that runs once, which REWEAVE_QUICK leaves unoptimised. tests/ always sets that variable.
function(reweave_internal_target target)
  reweave_compile_settings(${target})
  if(REWEAVE_QUICK AND "QUICK" IN_LIST ARGN)
    target_compile_options(${target} PRIVATE -O0)
    target_precompile_headers(${target} REUSE_FROM reweave_headers_quick)
  else()
    target_precompile_headers(${target} REUSE_FROM reweave_headers)
  endif()
endfunction()

# Sets `variable` to every C++ source below the given folders.
function(reweave_sources variable)
  list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()
