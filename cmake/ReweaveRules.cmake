# reweave_add_rules(<target> <file.rules>...)
#
# Compiles each rule file to <stem>.hpp and <stem>.cpp, adds them to the target, and puts the header on
# its include path. They are generated again when the file, one that it imports, or Reweave changes.
cmake_policy(PUSH)
cmake_policy(VERSION 3.25)

function(reweave_add_rules target)
  if(NOT TARGET ${target} OR NOT ARGN)
    message(FATAL_ERROR "usage: reweave_add_rules(<existing target> <file.rules>...)")
  endif()
  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}_rules")
  file(MAKE_DIRECTORY "${folder}")
  foreach(file IN LISTS ARGN)
    cmake_path(ABSOLUTE_PATH file NORMALIZE)
    cmake_path(GET file STEM LAST_ONLY stem)
    set(base "${folder}/${stem}")
    add_custom_command(OUTPUT "${base}.hpp" "${base}.cpp"
      COMMAND Reweave::reweave compile "${file}" --emit cpp -o "${base}.hpp" --depfile "${base}.d"
      DEPENDS "${file}" Reweave::reweave
      DEPFILE "${base}.d"
      COMMENT "Compiling ${stem}.rules" VERBATIM)
    target_sources(${target} PRIVATE "${base}.hpp" "${base}.cpp")
  endforeach()
  target_include_directories(${target} PUBLIC "$<BUILD_INTERFACE:${folder}>")
endfunction()

cmake_policy(POP)
