find_package(Z3 CONFIG REQUIRED)

# Part of `reweave_tools`.
reweave_sources(sources "${CMAKE_CURRENT_SOURCE_DIR}")
add_library(reweave_verify OBJECT ${sources})
reweave_internal_target(reweave_verify QUICK)
target_link_libraries(reweave_verify PUBLIC reweave_compiler reweave_runtime PRIVATE ${CMAKE_DL_LIBS})

# Z3 is loaded on demand: linking its 30 MB would slow the start of every other command.
target_include_directories(reweave_verify SYSTEM PRIVATE ${Z3_C_INCLUDE_DIRS})
set_source_files_properties(solver.cpp PROPERTIES COMPILE_DEFINITIONS
  "REWEAVE_Z3_NAME=\"$<TARGET_SONAME_FILE_NAME:z3::libz3>\";REWEAVE_Z3_PATH=\"$<TARGET_SONAME_FILE:z3::libz3>\"")
