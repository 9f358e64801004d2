# What the commands do, apart from reading their arguments. The command, Python and C++ programs share this one copy.
reweave_sources(sources "${CMAKE_CURRENT_SOURCE_DIR}")
list(FILTER sources EXCLUDE REGEX "/lsp/[^/]*$")
add_library(reweave_tools SHARED ${sources})
add_library(Reweave::tools ALIAS reweave_tools)
reweave_internal_target(reweave_tools QUICK)
target_include_directories(reweave_tools PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
target_link_libraries(reweave_tools PRIVATE reweave_verify PUBLIC reweave_runtime reweave_compiler reweave_jit
                      "$<BUILD_INTERFACE:nlohmann_json::nlohmann_json>")

# Always optimised, as the compiler's front end is, since both run at each keystroke.
reweave_sources(sources lsp)
add_library(reweave_lsp STATIC ${sources})
reweave_internal_target(reweave_lsp)
target_link_libraries(reweave_lsp PUBLIC reweave_tools)

# The parts of the pages are embedded when configuring, so that clang-tidy finds them before a build.
set(definitions "")
file(GLOB assets CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/view/assets" view/assets/*)
foreach(name IN LISTS assets)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "view/assets/${name}")
  file(READ "view/assets/${name}" text)
  string(MAKE_C_IDENTIFIER "${name}" identifier)
  string(APPEND definitions "constexpr std::string_view ${identifier} = R\"asset(${text})asset\";\n")
endforeach()
file(CONFIGURE OUTPUT generated/view_assets.hpp CONTENT [[
#pragma once
#include <string_view>
namespace reweave::view::assets {
@definitions@}
]] @ONLY)
set_source_files_properties(view/page.cpp view/render.cpp view/trace.cpp
                            PROPERTIES INCLUDE_DIRECTORIES "${CMAKE_CURRENT_BINARY_DIR}/generated")

# Remembered so that the command finds Graphviz with no environment activated.
find_program(REWEAVE_DOT_PROGRAM dot DOC "Graphviz's dot, which lays out the SVG pictures of `reweave view`")
set_source_files_properties(view/graphviz.cpp PROPERTIES
                            COMPILE_DEFINITIONS "REWEAVE_DOT_PROGRAM=\"${REWEAVE_DOT_PROGRAM}\"")
