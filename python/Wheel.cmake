# The wheel holds every library that is not part of the system, in reweave/lib.
find_program(REWEAVE_PATCHELF patchelf REQUIRED)
add_dependencies(reweave_python reweave_older_cxx reweave_provider)
set(libraries reweave_runtime reweave_compiler reweave_jit reweave_older_cxx)
set_target_properties(${libraries} PROPERTIES INSTALL_RPATH "$ORIGIN")
set_target_properties(reweave_python reweave_provider PROPERTIES INSTALL_RPATH "$ORIGIN/lib")
install(TARGETS reweave_python reweave_provider LIBRARY DESTINATION reweave COMPONENT python)
install(TARGETS ${libraries} LIBRARY DESTINATION reweave/lib COMPONENT python)
install(CODE "set(patchelf [[${REWEAVE_PATCHELF}]])" COMPONENT python)
# A wheel cannot hold links, so each library is copied once, under the name that it is asked for by.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES MODULES "$<TARGET_FILE:reweave_python>" RESOLVED_DEPENDENCIES_VAR needed
       DIRECTORIES "$<TARGET_FILE_DIR:ONNX::onnx>" "$<TARGET_FILE_DIR:protobuf::libprotobuf>"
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

  file(GLOB users "${CMAKE_INSTALL_PREFIX}/reweave/*.so" "${CMAKE_INSTALL_PREFIX}/reweave/lib/*")
  list(FILTER users EXCLUDE REGEX "/lib(stdc|gcc_s|reweave_older_cxx)[^/]*$")
  execute_process(COMMAND "${patchelf}" --replace-needed libstdc++.so.6 libreweave_older_cxx.so ${users}
                  COMMAND_ERROR_IS_FATAL ANY)
]] COMPONENT python)
