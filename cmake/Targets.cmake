# Settings that all of Reweave's own targets share. None of them reaches a project that links Reweave.

set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
endif()

function(reweave_internal_target target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON CXX_EXTENSIONS OFF
                                             VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/runtime"
                                               "${PROJECT_SOURCE_DIR}/runtime/include")
  # Contraction into FMA would make folded constants depend on the machine that built Reweave.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wno-missing-field-initializers
                         -ffp-contract=off -fno-semantic-interposition $<$<CONFIG:>:-O2>
                         $<$<BOOL:${REWEAVE_WERROR}>:-Werror>)
  if(REWEAVE_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${REWEAVE_SANITIZE} -fno-sanitize-recover=all -g1)
    target_link_options(${target} PRIVATE -fsanitize=${REWEAVE_SANITIZE})
  endif()
endfunction()

# Sets `variable` to every C++ source below the given folders.
function(reweave_sources variable)
  list(TRANSFORM ARGN APPEND "/*.cpp" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()
