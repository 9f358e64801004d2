# The Python package. The build leaves it importable in python/ of the build folder.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 2 CONFIG REQUIRED)

function(reweave_binding_settings target)
  reweave_compile_settings(${target})
  # Without a domain, nanobind would pass C++ exceptions to its other users, such as onnx, which have another libstdc++.
  target_compile_definitions(${target} PRIVATE NB_DOMAIN=reweave "REWEAVE_VERSION=\"${PROJECT_VERSION}\"")
  target_include_directories(${target} SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE reweave_tools)
endfunction()

set(package "${CMAKE_CURRENT_BINARY_DIR}/reweave")
file(GLOB bindings CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(reweave_python NB_SUPPRESS_WARNINGS NOMINSIZE ${bindings})
reweave_binding_settings(reweave_python)
set_target_properties(nanobind-static PROPERTIES CXX_STANDARD 20 CXX_EXTENSIONS OFF VISIBILITY_INLINES_HIDDEN ON)
set_target_properties(reweave_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}")

file(GLOB files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/reweave" reweave/*.py reweave/*.pyi reweave/py.typed)
file(MAKE_DIRECTORY "${package}/bin")
file(CREATE_LINK "${PROJECT_BINARY_DIR}/reweave" "${package}/bin/reweave" SYMBOLIC)
foreach(file IN LISTS files)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/reweave/${file}" "${package}/${file}" SYMBOLIC)
endforeach()

if(REWEAVE_PROVIDER)
  include(Wheel.cmake)
endif()
