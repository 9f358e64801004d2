cmake_minimum_required(VERSION 3.25)
project(Reweave VERSION 0.1.0 DESCRIPTION "Rewrite rules, fusion and JIT compilation for ONNX models" LANGUAGES C CXX)

option(REWEAVE_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(REWEAVE_WERROR "Treat warnings as errors" OFF)
set(REWEAVE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/Targets.cmake)

find_package(Threads REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_subdirectory(runtime)
foreach(part compiler rules runtime/jit compiler/verify tools)
  if(EXISTS "${PROJECT_SOURCE_DIR}/${part}/CMakeLists.txt")
    add_subdirectory(${part})
  endif()
endforeach()
add_subdirectory(cli)

if(REWEAVE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
