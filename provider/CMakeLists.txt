# A plugin for ONNX Runtime. It takes that project's headers, and none of its libraries.
find_path(REWEAVE_ONNXRUNTIME_HEADERS onnxruntime_ep_c_api.h PATH_SUFFIXES onnxruntime onnxruntime/core/session REQUIRED
          DOC "The folder of ONNX Runtime's headers, 1.24 or later")

reweave_sources(sources "${CMAKE_CURRENT_SOURCE_DIR}")
add_library(reweave_provider MODULE ${sources})
reweave_internal_target(reweave_provider)
target_include_directories(reweave_provider SYSTEM PRIVATE "${REWEAVE_ONNXRUNTIME_HEADERS}")
target_compile_definitions(reweave_provider PRIVATE ORT_API_MANUAL_INIT "REWEAVE_VERSION=\"${PROJECT_VERSION}\"")
target_link_libraries(reweave_provider PRIVATE reweave_tools ONNX::onnx protobuf::libprotobuf)
target_link_options(reweave_provider PRIVATE LINKER:--as-needed
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(reweave_provider PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/python/reweave")
