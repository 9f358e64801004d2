// Usage: prepare model.onnxtxt out.onnx
//
// Cuts a model, optimises it for one batch size, converts it to half precision, and compares the result.
#include "my_rules.hpp"

#include <reweave/reweave.hpp>

#include <iostream>

namespace tools = reweave::tools;

bool my_rules::device_fuses(std::int64_t /*columns*/) {
    return false;
}

int main(int argc, char** argv) {
    if (argc != 3) {
        std::cerr << "usage: prepare IN OUT\n";
        return 2;
    }
    try {
        reweave::Model model = reweave::load(argv[1]);
        tools::edit(model, {.outputs = {"gated"}, .rename = {{"gated", "features"}}});
        const reweave::Model original = model;

        const tools::Optimized optimized = tools::optimize(
            model, {.rules = {my_rules::rules()}, .shapes = {.dim = {{"batch", 1}}}, .expect = {{"relu_twice", 1}}});
        for (const auto& [rule, reason] : optimized.unused)
            std::cout << rule << " never fired\n";
        tools::convert(model, {.fp16 = true, .force = {"Gemm"}});

        const tools::Feeds sample{{"x", reweave::Tensor::of<float>({1, 3}, {0.1F, 0.2F, 0.3F})},
                                  {"w", reweave::Tensor::of({3, 8}, std::vector(24, 0.7F))}};
        for (const double rtol : {1e-2, 1e-7}) {
            const tools::Comparison found = tools::compare(original, model, {.inputs = sample, .rtol = rtol});
            std::cout << found.outputs[0].name << (found.agrees ? " agrees" : " differs") << " at " << rtol << '\n';
        }
        reweave::save(model, argv[2]);
    } catch (const reweave::Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
