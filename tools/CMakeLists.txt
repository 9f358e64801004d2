# What the view, edit, convert and audit commands do, apart from reading their flags.
reweave_sources(sources "${CMAKE_CURRENT_SOURCE_DIR}")
if(NOT sources)
  return()
endif()
add_library(reweave_tools STATIC ${sources})
reweave_internal_target(reweave_tools)
target_include_directories(reweave_tools PUBLIC "${PROJECT_SOURCE_DIR}")
target_link_libraries(reweave_tools PUBLIC reweave_runtime $<TARGET_NAME_IF_EXISTS:reweave_compiler>)
