# Each file at the top of this folder is compiled into the runtime as one rule set. The compiler that
# does so is linked from the same objects as the real one, without the shipped sets.
add_executable(reweave_bootstrap ../compiler/bootstrap/main.cpp ../compiler/emit/cpp_text.cpp)
reweave_internal_target(reweave_bootstrap QUICK)
target_include_directories(reweave_bootstrap PRIVATE "${PROJECT_SOURCE_DIR}")
target_link_libraries(reweave_bootstrap PRIVATE reweave_front reweave_core)

file(GLOB sets CONFIGURE_DEPENDS *.rules)
file(GLOB_RECURSE all_files CONFIGURE_DEPENDS *.rules)
add_custom_command(OUTPUT embedded.cpp
  COMMAND reweave_bootstrap embedded.cpp ${sets}
  DEPENDS reweave_bootstrap ${all_files}
  COMMENT "Compiling the shipped rules" VERBATIM)

add_library(reweave_shipped OBJECT "${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp")
reweave_internal_target(reweave_shipped QUICK)
target_compile_options(reweave_shipped PRIVATE -Wno-overlength-strings)
target_link_libraries(reweave_runtime PRIVATE reweave_shipped)
