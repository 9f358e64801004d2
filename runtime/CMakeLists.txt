# The runtime apart from the shipped rules, which the build compiles with it.
reweave_sources(sources support schema ops io laws optimize)
list(FILTER sources EXCLUDE REGEX "/optimize/(shipped|opset)\\.cpp$")
add_library(reweave_core OBJECT ${sources})
reweave_sources(sources graph match rewrite)
add_library(reweave_rewriter OBJECT ${sources})
target_sources(reweave_core INTERFACE $<TARGET_OBJECTS:reweave_rewriter>)
foreach(target reweave_core reweave_rewriter)
  reweave_internal_target(${target})
  target_link_libraries(${target} PRIVATE ONNX::onnx protobuf::libprotobuf nlohmann_json::nlohmann_json Threads::Threads
                                          ZLIB::ZLIB)
endforeach()

# One rewrite is hundreds of small calls among this target's files. Inlining across them makes it a tenth faster.
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang" AND CMAKE_LINKER_TYPE STREQUAL "LLD" AND NOT REWEAVE_SANITIZE)
  target_compile_options(reweave_rewriter PRIVATE -flto=thin)
  target_link_options(reweave_core INTERFACE LINKER:--lto-O3 LINKER:-mllvm,-import-instr-limit=300
                      "LINKER:--thinlto-cache-dir=${PROJECT_BINARY_DIR}/lto-cache"
                      LINKER:--thinlto-cache-policy=cache_size_bytes=200m)
endif()

# Under ThreadSanitizer, protobuf's headers add a member to each message, which libonnx was built without.
if(REWEAVE_SANITIZE MATCHES "thread")
  reweave_sources(with_protobuf schema io)
  set_source_files_properties(${with_protobuf} PROPERTIES COMPILE_OPTIONS -fno-sanitize=thread SKIP_PRECOMPILE_HEADERS ON)
endif()

reweave_sources(public_sources api)
add_library(reweave_runtime SHARED ${public_sources} optimize/shipped.cpp optimize/opset.cpp)
add_library(Reweave::runtime ALIAS reweave_runtime)
reweave_internal_target(reweave_runtime)
target_link_libraries(reweave_runtime PRIVATE reweave_core)
target_include_directories(reweave_runtime PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
