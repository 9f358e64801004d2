# The planner, the code generator and the session. Only compiler.cpp sees LLVM, through its C interface.
find_package(LLVM 22.1 CONFIG REQUIRED)

reweave_sources(sources "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/runtime/fusion")
add_library(reweave_jit SHARED ${sources})
add_library(Reweave::jit ALIAS reweave_jit)
reweave_internal_target(reweave_jit)
target_include_directories(reweave_jit SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
target_link_libraries(reweave_jit PUBLIC reweave_runtime PRIVATE LLVM Threads::Threads)
