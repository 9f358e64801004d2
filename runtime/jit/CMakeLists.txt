# The planner, the code generator and the session. Only compiler.cpp sees LLVM, through its C interface.
find_package(LLVM 22.1 CONFIG REQUIRED)

reweave_sources(sources "${CMAKE_CURRENT_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}/runtime/fusion"
                "${PROJECT_SOURCE_DIR}/runtime/codegen")
add_library(reweave_jit SHARED ${sources})
add_library(Reweave::jit ALIAS reweave_jit)
reweave_internal_target(reweave_jit)
target_include_directories(reweave_jit SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

# A hidden copy of only this processor's back end. The shared library of all LLVM takes 20 ms and 60 MB
# to load, and its settings would be shared with any other user of LLVM in the process.
llvm_map_components_to_libnames(llvm_parts OrcJIT IRReader nativecodegen)
target_link_libraries(reweave_jit PUBLIC reweave_runtime PRIVATE ${llvm_parts} Threads::Threads)
target_link_options(reweave_jit PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections LINKER:--as-needed)

# This check reads a signature from in front of each function that is called, and generated code has none.
if(REWEAVE_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  set_source_files_properties(workspace.cpp peak.cpp PROPERTIES COMPILE_OPTIONS -fno-sanitize=function)
endif()
