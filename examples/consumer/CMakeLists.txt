cmake_minimum_required(VERSION 3.25)
project(Consumer LANGUAGES CXX)

set(REWEAVE_GIT "" CACHE STRING "Build Reweave from this git URL instead of finding an installed one")
if(REWEAVE_GIT)
  include(FetchContent)
  FetchContent_Declare(Reweave GIT_REPOSITORY "${REWEAVE_GIT}" GIT_TAG main)
  FetchContent_MakeAvailable(Reweave)
elseif(NOT TARGET Reweave::runtime)
  find_package(Reweave REQUIRED)
endif()

add_executable(consumer main.cpp)
reweave_add_rules(consumer my_rules.rules)
target_link_libraries(consumer PRIVATE Reweave::runtime)

add_executable(prepare prepare.cpp)
reweave_add_rules(prepare my_rules.rules)
target_link_libraries(prepare PRIVATE Reweave::tools)
