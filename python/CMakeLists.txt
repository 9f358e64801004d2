# The Python package. The build leaves it importable in python/ of the build folder.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 2 CONFIG REQUIRED)

set(package "${CMAKE_CURRENT_BINARY_DIR}/reweave")
nanobind_add_module(reweave_python NB_SUPPRESS_WARNINGS NOMINSIZE functions.cpp module.cpp session.cpp)
reweave_compile_settings(reweave_python)
set_target_properties(nanobind-static PROPERTIES CXX_STANDARD 20 CXX_EXTENSIONS OFF VISIBILITY_INLINES_HIDDEN ON)
target_compile_definitions(reweave_python PRIVATE "REWEAVE_VERSION=\"${PROJECT_VERSION}\"")
target_link_libraries(reweave_python PRIVATE reweave_tools Python::NumPy)
set_target_properties(reweave_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}")

file(GLOB files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/reweave" reweave/*.py reweave/*.pyi reweave/py.typed)
file(MAKE_DIRECTORY "${package}/bin")
file(CREATE_LINK "${PROJECT_BINARY_DIR}/reweave" "${package}/bin/reweave" SYMBOLIC)
foreach(file IN LISTS files)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/reweave/${file}" "${package}/${file}" SYMBOLIC)
endforeach()

# It declares every version of libstdc++'s symbols, since the loader checks them by library.
set(versions "GLIBCXX_3.4 {};\nCXXABI_1.3 {};\n")
set(symbols_31 "_ZNSt7__cxx1112basic_string*15_M_replace_cold*;")
set(symbols_32 "_ZSt21ios_base_library_initv;")
foreach(minor RANGE 1 50)
  string(APPEND versions "GLIBCXX_3.4.${minor} {${symbols_${minor}}};\nCXXABI_1.3.${minor} {};\n")
endforeach()
file(CONFIGURE OUTPUT older_cxx.map CONTENT "${versions}")
add_library(reweave_older_cxx SHARED older_cxx.cpp)
target_link_options(reweave_older_cxx PRIVATE "LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/older_cxx.map")

if(SKBUILD)
  include(Wheel.cmake)
endif()
