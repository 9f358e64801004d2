find_package(Catch2 3 CONFIG REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
set(REWEAVE_QUICK ON)

function(add_unit_test name program)
  add_test(NAME ${name} COMMAND ${program} --rng-seed 1 --order decl ${ARGN} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "REWEAVE_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache")
endfunction()

# Each folder of unit/ is one Catch2 program.
file(GLOB suites LIST_DIRECTORIES true CONFIGURE_DEPENDS unit/*)
foreach(folder IN LISTS suites)
  cmake_path(GET folder FILENAME name)
  reweave_sources(sources "${folder}")
  add_executable(test_${name} ${sources})
  reweave_internal_target(test_${name} QUICK)
  target_include_directories(test_${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(test_${name} PRIVATE Catch2::Catch2WithMain reweave_tools)
  if(name STREQUAL "conformance")
    add_unit_test(conformance.reference test_${name} [reference])
    add_unit_test(conformance.compiled test_${name} [compiled])
  else()
    add_unit_test(unit.${name} test_${name})
  endif()
endforeach()

add_subdirectory(generated)

# Each test_*.py drives the built command from outside.
file(GLOB scripts CONFIGURE_DEPENDS test_*.py)
foreach(script IN LISTS scripts)
  cmake_path(GET script STEM name)
  string(REPLACE "test_" "command." name "${name}")
  add_test(NAME ${name} COMMAND Python::Interpreter -B -m pytest -q -p no:cacheprovider "${script}")
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "REWEAVE=$<TARGET_FILE:reweave>;CXX=${CMAKE_CXX_COMPILER};REWEAVE_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache")
endforeach()

# `./dev test -LE slow` leaves these out, and should stay under a minute on two cores.
set_tests_properties(conformance.compiled unit.verify command.additions command.contrib command.editors command.fmt
                     command.generated command.half command.laws command.lsp command.networks command.package
                     command.provider command.python_opsets command.quantize command.random_graphs command.rule_limits
                     command.rules command.verify command.view PROPERTIES LABELS slow)
# What CI runs under sanitizers, which are twenty times slower: the readers of files, the matcher and both engines.
set_tests_properties(conformance.reference unit.api unit.graph unit.io unit.jit unit.language unit.laws unit.ops
                     command.engine command.errors command.files command.written PROPERTIES LABELS memory)

add_subdirectory(fuzz)
