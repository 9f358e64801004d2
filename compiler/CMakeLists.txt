find_program(ANTLR_TOOL antlr4 REQUIRED)
find_path(ANTLR_INCLUDE_DIR antlr4-runtime.h PATH_SUFFIXES antlr4-runtime REQUIRED)
find_library(ANTLR_LIBRARY antlr4-runtime REQUIRED)

set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
file(MAKE_DIRECTORY "${generated}")
# Run beside the grammar, so that no path of this checkout ends up in the generated code.
add_custom_command(
  OUTPUT "${generated}/RulesLexer.cpp" "${generated}/RulesLexer.h"
         "${generated}/RulesParser.cpp" "${generated}/RulesParser.h"
  COMMAND "${ANTLR_TOOL}" -Dlanguage=Cpp -Werror -no-listener -package reweave::grammar -o "${generated}" Rules.g4
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}/grammar"
  DEPENDS "${PROJECT_SOURCE_DIR}/grammar/Rules.g4"
  COMMENT "Generating the parser"
  VERBATIM)
# What clang-tidy needs before anything is built.
add_custom_target(reweave_grammar DEPENDS "${generated}/RulesParser.h")

file(GLOB_RECURSE shipped CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/rules/*.rules")
file(CONFIGURE OUTPUT "${generated}/shipped.txt" CONTENT "${shipped}")
add_custom_command(
  OUTPUT "${generated}/shipped.cpp"
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}/rules" "-DLIST=${generated}/shipped.txt"
          "-DOUTPUT=${generated}/shipped.cpp" -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
  DEPENDS ${shipped} "${generated}/shipped.txt" embed.cmake
  COMMENT "Embedding the shipped rule files"
  VERBATIM)

set(generated_sources "${generated}/RulesLexer.cpp" "${generated}/RulesParser.cpp" "${generated}/shipped.cpp")
set_source_files_properties(${generated_sources} PROPERTIES COMPILE_OPTIONS "-w" SKIP_PRECOMPILE_HEADERS ON)

# Links no Reweave library: the tool that compiles rules/ during the build links it with `reweave_core`.
reweave_sources(sources "${CMAKE_CURRENT_SOURCE_DIR}")
file(GLOB_RECURSE elsewhere CONFIGURE_DEPENDS emit/*.cpp verify/*.cpp bootstrap/*.cpp)
list(REMOVE_ITEM sources ${elsewhere})
add_library(reweave_front OBJECT ${sources} ${generated_sources})
reweave_internal_target(reweave_front)
add_dependencies(reweave_front reweave_grammar)
target_include_directories(reweave_front PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
target_include_directories(reweave_front SYSTEM PRIVATE "${generated}" "${ANTLR_INCLUDE_DIR}")
target_link_libraries(reweave_front PRIVATE "${ANTLR_LIBRARY}" Threads::Threads)

reweave_sources(emitters emit)
add_library(reweave_compiler SHARED ${emitters})
add_library(Reweave::compiler ALIAS reweave_compiler)
reweave_internal_target(reweave_compiler QUICK)
target_include_directories(reweave_compiler PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>")
target_link_libraries(reweave_compiler PUBLIC reweave_runtime PRIVATE reweave_front)
