# Each file in commands/ is one subcommand.
file(GLOB commands CONFIGURE_DEPENDS commands/*.cpp)
file(GLOB shared CONFIGURE_DEPENDS *.cpp)
set(declarations "")
set(entries "")
foreach(file IN LISTS commands)
  cmake_path(GET file STEM name)
  string(APPEND declarations "void define_${name}(Command& command);\n")
  string(APPEND entries "{\"${name}\", define_${name}}, ")
endforeach()
file(CONFIGURE OUTPUT generated/subcommands.hpp CONTENT [[
#pragma once
#include "command.hpp"
namespace reweave::cli {
@declarations@inline std::vector<Subcommand> subcommands() { return {@entries@}; }
}
]] @ONLY)

add_executable(reweave ${shared} ${commands})
add_executable(Reweave::reweave ALIAS reweave)
reweave_internal_target(reweave QUICK)
target_include_directories(reweave PRIVATE .)
target_include_directories(reweave SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/generated")
target_link_libraries(reweave PRIVATE reweave_lsp reweave_tools CLI11::CLI11)
set_target_properties(reweave PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
set_source_files_properties(command.cpp PROPERTIES COMPILE_DEFINITIONS "REWEAVE_VERSION=\"${PROJECT_VERSION}\"")
