# find_package(Reweave): the targets Reweave::runtime, Reweave::compiler, Reweave::jit and Reweave::tools, the
# command as Reweave::reweave, and reweave_add_rules.
if(CMAKE_VERSION VERSION_LESS 3.25)
  set(Reweave_FOUND FALSE)
  set(Reweave_NOT_FOUND_MESSAGE "Reweave needs CMake 3.25 or newer")
  return()
endif()

include("${CMAKE_CURRENT_LIST_DIR}/ReweaveTargets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/ReweaveRules.cmake")

# A process loads one libstdc++. If the package brings a newer one than the compiler has, the program
# must be linked with that.
block()
  file(GLOB bundled "${CMAKE_CURRENT_LIST_DIR}/../../reweave/libstdc++.so.6.*")
  if(bundled AND CMAKE_CXX_COMPILER)
    execute_process(COMMAND "${CMAKE_CXX_COMPILER}" -print-file-name=libstdc++.so
                    OUTPUT_VARIABLE own OUTPUT_STRIP_TRAILING_WHITESPACE)
    file(REAL_PATH "${own}" own)
    file(REAL_PATH "${bundled}" bundled)
    string(REGEX MATCH "[0-9.]*$" own_version "${own}")
    string(REGEX MATCH "[0-9.]*$" bundled_version "${bundled}")
    if("0${own_version}" VERSION_LESS "0${bundled_version}")
      set_property(TARGET Reweave::runtime APPEND PROPERTY INTERFACE_LINK_LIBRARIES "${bundled}")
    endif()
  endif()
endblock()
