# The runtime apart from the shipped rules, which the build compiles with it.
reweave_sources(sources support graph schema ops io match rewrite laws optimize)
list(FILTER sources EXCLUDE REGEX "/optimize/shipped\\.cpp$")
add_library(reweave_core OBJECT ${sources})
reweave_internal_target(reweave_core)
target_link_libraries(reweave_core PRIVATE ONNX::onnx protobuf::libprotobuf nlohmann_json::nlohmann_json Threads::Threads)

set_source_files_properties(rewrite/json_parameters.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

# One rewrite is hundreds of small calls among these files. Inlining across them makes it a tenth faster.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_LINKER_TYPE STREQUAL "LLD" AND NOT REWEAVE_SANITIZE)
  reweave_sources(hot graph match rewrite)
  list(FILTER hot EXCLUDE REGEX "/(json_parameters|explain|archive|validate)\\.cpp$")
  set_property(SOURCE ${hot} ops/infer.cpp ops/site.cpp ops/traits.cpp schema/schema.cpp io/opset.cpp io/forms.cpp
               APPEND PROPERTY COMPILE_OPTIONS -flto=thin)
  target_link_options(reweave_core INTERFACE LINKER:--lto-O3 LINKER:-mllvm,-import-instr-limit=300)
endif()

# Under ThreadSanitizer, protobuf's headers add a member to each message, which libonnx was built without.
if(REWEAVE_SANITIZE MATCHES "thread")
  reweave_sources(with_protobuf schema io)
  set_source_files_properties(${with_protobuf} PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread SKIP_PRECOMPILE_HEADERS ON)
endif()

reweave_sources(public_sources api)
add_library(reweave_runtime SHARED ${public_sources} optimize/shipped.cpp)
add_library(Reweave::runtime ALIAS reweave_runtime)
reweave_internal_target(reweave_runtime)
target_link_libraries(reweave_runtime PRIVATE reweave_core)
target_include_directories(reweave_runtime PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
