# The target `reweave_wheel` builds the wheel's binaries, and the component `python` installs them.
set(modules reweave_python reweave_provider)

# nanobind can use the stable ABI only from Python 3.12 on. So one wheel holds two modules: 3.11 prefers the one that is
# named for it, and every later version takes this one. nanobind_add_module builds only for the Python that was found.
set(REWEAVE_STABLE_ABI_HEADERS "" CACHE PATH "The headers of Python 3.12, for a wheel that serves it and all later ones")
if(REWEAVE_STABLE_ABI_HEADERS)
  set(nanobind_source "${NB_DIR}/src/nb_combined.cpp")
  add_library(reweave_python_abi3 MODULE EXCLUDE_FROM_ALL ${bindings} "${nanobind_source}")
  reweave_binding_settings(reweave_python_abi3)
  set_source_files_properties("${nanobind_source}" PROPERTIES COMPILE_OPTIONS "-w;-fno-strict-aliasing")
  target_compile_definitions(reweave_python_abi3 PRIVATE Py_LIMITED_API=0x030C0000 NB_COMPACT_ASSERTIONS)
  target_include_directories(reweave_python_abi3 SYSTEM PRIVATE "${REWEAVE_STABLE_ABI_HEADERS}" "${NB_DIR}/include")
  target_link_libraries(reweave_python_abi3 PRIVATE tsl::robin_map)
  set_target_properties(reweave_python_abi3 PROPERTIES OUTPUT_NAME _native PREFIX "" SUFFIX .abi3.so
                        CXX_VISIBILITY_PRESET hidden EXPORT_COMPILE_COMMANDS OFF)
  list(APPEND modules reweave_python_abi3)
endif()

add_custom_target(reweave_wheel)
add_dependencies(reweave_wheel reweave ${modules})

find_package(Z3 CONFIG REQUIRED)
list(TRANSFORM modules REPLACE ".+" [["$<TARGET_FILE:\0>"]])
list(JOIN modules " " modules)
string(CONFIGURE [[
  execute_process(COMMAND "@Python_EXECUTABLE@" -B "@CMAKE_CURRENT_SOURCE_DIR@/bundling/bundle.py"
                          "${CMAKE_INSTALL_PREFIX}/reweave" --command "$<TARGET_FILE:reweave>" --modules @modules@
                          --on-demand "$<TARGET_SONAME_FILE:z3::libz3>" COMMAND_ERROR_IS_FATAL ANY)
]] bundle @ONLY)
install(CODE "${bundle}" COMPONENT python EXCLUDE_FROM_ALL)
