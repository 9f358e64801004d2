# One program with the generated matcher of every language case that rewrites, and of the standard rules.
file(GLOB cases CONFIGURE_DEPENDS ../language/*.rules)
set(files "${PROJECT_SOURCE_DIR}/rules/standard.rules")
foreach(file IN LISTS cases)
  file(STRINGS "${file}" rewrites REGEX "^// becomes:")
  if(rewrites)
    list(APPEND files "${file}")
  endif()
endforeach()

set(includes "")
set(entries "")
foreach(file IN LISTS files)
  cmake_path(GET file STEM stem)
  string(MAKE_C_IDENTIFIER "${stem}" space)
  string(APPEND includes "#include \"${stem}.hpp\"\n")
  string(APPEND entries "{\"${stem}\", ${space}::rules}, ")
endforeach()
file(CONFIGURE OUTPUT rule_sets.hpp CONTENT [[
@includes@
inline const std::map<std::string, const reweave::RuleSet& (*)()> rule_sets{@entries@};
]] @ONLY)

add_library(generated_matchers OBJECT)
reweave_internal_target(generated_matchers QUICK)
reweave_add_rules(generated_matchers ${files})
set_target_properties(generated_matchers PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)

add_executable(rewrite_generated main.cpp)
reweave_internal_target(rewrite_generated QUICK)
target_include_directories(rewrite_generated PRIVATE "${CMAKE_CURRENT_BINARY_DIR}")
target_link_libraries(rewrite_generated PRIVATE generated_matchers Reweave::runtime)
