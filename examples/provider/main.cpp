// An ONNX Runtime program that runs on Reweave. It prints what a model with one float input makes of ones.
//
//     with_provider libreweave_provider.so model.onnx
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <iostream>
#include <span>

int main(int argc, char** argv) try {
    if (argc != 3)
        throw std::invalid_argument("usage: with_provider LIBRARY MODEL");
    Ort::Env environment;
    Ort::SessionOptions options;

    // These lines are all that the program gains.
    environment.RegisterExecutionProviderLibrary("Reweave", argv[1]);
    std::vector<Ort::ConstEpDevice> devices = environment.GetEpDevices();
    std::erase_if(devices,
                  [](const auto& device) { return device.EpName() != std::string("ReweaveExecutionProvider"); });
    options.AppendExecutionProvider_V2(environment, devices,
                                       std::unordered_map<std::string, std::string>{{"threads", "2"}});

    options.AddConfigEntry("session.disable_cpu_ep_fallback", "1"); // fail if any node is left
    Ort::Session session(environment, argv[2], options);
    std::vector<std::int64_t> shape = session.GetInputTypeInfo(0).GetTensorTypeAndShapeInfo().GetShape();
    std::ranges::replace(shape, -1, 1);
    Ort::Value input = Ort::Value::CreateTensor<float>(Ort::AllocatorWithDefaultOptions(), shape.data(), shape.size());
    std::fill_n(input.GetTensorMutableData<float>(), input.GetTensorTypeAndShapeInfo().GetElementCount(), 1.0F);

    const std::string in = session.GetInputNames().at(0), out = session.GetOutputNames().at(0);
    const char *in_name = in.c_str(), *out_name = out.c_str();
    const Ort::Value result = std::move(session.Run({}, &in_name, &input, 1, &out_name, 1)[0]);
    for (const float element :
         std::span(result.GetTensorData<float>(), result.GetTensorTypeAndShapeInfo().GetElementCount()))
        std::cout << element << '\n';
} catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
}
