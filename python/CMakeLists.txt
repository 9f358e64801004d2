# The Python package. The build leaves it importable in python/ of the build folder.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind 2 CONFIG REQUIRED)

set(package "${CMAKE_CURRENT_BINARY_DIR}/reweave")
nanobind_add_module(reweave_python NB_SUPPRESS_WARNINGS NOMINSIZE module.cpp)
reweave_compile_settings(reweave_python)
set_target_properties(nanobind-static PROPERTIES CXX_STANDARD 20 CXX_EXTENSIONS OFF VISIBILITY_INLINES_HIDDEN ON)
target_compile_definitions(reweave_python PRIVATE "REWEAVE_VERSION=\"${PROJECT_VERSION}\"")
target_link_libraries(reweave_python PRIVATE reweave_cli)
set_target_properties(reweave_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY "${package}")

file(GLOB files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}/reweave" reweave/*.py reweave/*.pyi reweave/py.typed)
file(MAKE_DIRECTORY "${package}")
foreach(file IN LISTS files)
  file(CREATE_LINK "${CMAKE_CURRENT_SOURCE_DIR}/reweave/${file}" "${package}/${file}" SYMBOLIC)
endforeach()

if(NOT SKBUILD)
  return()
endif()

# The wheel holds every library that is not part of the system, in reweave/lib.
set(libraries reweave_runtime reweave_compiler reweave_jit)
set_target_properties(${libraries} PROPERTIES INSTALL_RPATH "$ORIGIN")
set_target_properties(reweave_python PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS reweave_python LIBRARY DESTINATION reweave COMPONENT python)
install(TARGETS ${libraries} LIBRARY DESTINATION reweave/lib COMPONENT python)
install(CODE "set(llvm [[${LLVM_DIR}/../..]])" COMPONENT python)
# A wheel cannot hold links, so each library is copied once, under the name that it is asked for by.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES MODULES "$<TARGET_FILE:reweave_python>" RESOLVED_DEPENDENCIES_VAR needed
       DIRECTORIES "$<TARGET_FILE_DIR:ONNX::onnx>" "$<TARGET_FILE_DIR:protobuf::libprotobuf>" "${llvm}"
       CONFLICTING_DEPENDENCIES_PREFIX ambiguous PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so")
  foreach(name IN LISTS ambiguous_FILENAMES) # the system may have an older one too
    list(APPEND needed ${ambiguous_${name}})
  endforeach()
  # The search prefers the system's C++ runtime to the newer one that these libraries were built with.
  file(GLOB runtime "$<TARGET_FILE_DIR:ONNX::onnx>/libstdc++.so.6" "$<TARGET_FILE_DIR:ONNX::onnx>/libgcc_s.so.1")
  list(APPEND needed ${runtime})
  list(FILTER needed EXCLUDE REGEX "^/(usr/)?lib(64)?/|/libreweave_[a-z]+\\.so$")
  foreach(library IN LISTS needed)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "${CMAKE_INSTALL_PREFIX}/reweave/lib/${name}")
  endforeach()
]] COMPONENT python)
