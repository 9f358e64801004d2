# The installed package. It can be moved anywhere: every library that is not part of the system is
# copied to lib/reweave, and all are found relative to the file that needs them.
include(CMakePackageConfigHelpers)

set(libraries)
foreach(name runtime compiler jit tools)
  if(TARGET reweave_${name})
    set_target_properties(reweave_${name} PROPERTIES EXPORT_NAME ${name} INSTALL_RPATH "$ORIGIN;$ORIGIN/reweave")
    list(APPEND libraries reweave_${name})
  endif()
endforeach()
set_target_properties(reweave PROPERTIES INSTALL_RPATH "$ORIGIN/../lib;$ORIGIN/../lib/reweave")

install(TARGETS reweave ${libraries} EXPORT ReweaveTargets RUNTIME_DEPENDENCY_SET reweave_dependencies
        RUNTIME DESTINATION bin COMPONENT command
        LIBRARY DESTINATION lib COMPONENT libraries
        INCLUDES DESTINATION include)
# `verify` loads Z3 on demand, so no file names it as a dependency.
find_package(Z3 CONFIG REQUIRED)
install(IMPORTED_RUNTIME_ARTIFACTS z3::libz3 RUNTIME_DEPENDENCY_SET reweave_dependencies
        LIBRARY DESTINATION lib/reweave COMPONENT command)
install(CODE "if(POLICY CMP0207)\n  cmake_policy(SET CMP0207 NEW)\nendif()" ALL_COMPONENTS)
install(RUNTIME_DEPENDENCY_SET reweave_dependencies DESTINATION lib/reweave COMPONENT libraries
        PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so"
        POST_EXCLUDE_REGEXES "^/(usr/)?lib(64)?/")
install(DIRECTORY runtime/include/ DESTINATION include COMPONENT development)

write_basic_package_version_file(ReweaveConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT ReweaveTargets NAMESPACE Reweave:: DESTINATION lib/cmake/Reweave COMPONENT development)
install(FILES cmake/ReweaveConfig.cmake cmake/ReweaveRules.cmake "${PROJECT_BINARY_DIR}/ReweaveConfigVersion.cmake"
        DESTINATION lib/cmake/Reweave COMPONENT development)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "reweave-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}")
include(CPack)
