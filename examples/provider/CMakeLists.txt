# It links ONNX Runtime, and nothing of Reweave.
find_library(REWEAVE_ONNXRUNTIME onnxruntime REQUIRED)
add_executable(with_provider main.cpp)
target_compile_features(with_provider PRIVATE cxx_std_20)
target_include_directories(with_provider SYSTEM PRIVATE "${REWEAVE_ONNXRUNTIME_HEADERS}")
target_link_libraries(with_provider PRIVATE "${REWEAVE_ONNXRUNTIME}")
