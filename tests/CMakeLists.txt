find_package(Catch2 3 CONFIG REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

# Each folder of unit/ is one Catch2 program.
file(GLOB suites LIST_DIRECTORIES true CONFIGURE_DEPENDS unit/*)
foreach(folder IN LISTS suites)
  cmake_path(GET folder FILENAME name)
  reweave_sources(sources "${folder}")
  add_executable(test_${name} ${sources})
  reweave_internal_target(test_${name} QUICK)
  target_include_directories(test_${name} PRIVATE "${PROJECT_SOURCE_DIR}")
  target_link_libraries(test_${name} PRIVATE Catch2::Catch2WithMain reweave_tools reweave_verify)
  add_test(NAME unit.${name} COMMAND test_${name} --rng-seed 1 --order decl WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(unit.${name} PROPERTIES ENVIRONMENT "REWEAVE_CACHE_DIR=${PROJECT_BINARY_DIR}/kernel-cache")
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

add_subdirectory(fuzz)
