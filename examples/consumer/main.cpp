// Usage: consumer model.onnxtxt out.onnx
#include "my_rules.hpp"

#include <reweave/reweave.hpp>

#include <iostream>

bool my_rules::device_fuses(std::int64_t columns) {
    return columns % 8 == 0;
}

int main(int argc, char** argv) {
    if (argc != 3) {
        std::cerr << "usage: consumer IN OUT\n";
        return 2;
    }
    try {
        reweave::Model model = reweave::load(argv[1]);
        for (const auto& match : my_rules::DenseCasts::find(model))
            std::cout << match.root.name() << " comes from " << match.dense.name() << '\n';

        const reweave::Report report = reweave::rewrite(model, my_rules::rules());
        for (const auto& [rule, times] : report.fired)
            std::cout << rule << " fired " << times << '\n';

        my_rules::Square::rewrite(model, [](const my_rules::Square& match, reweave::Builder& graph) {
            return graph.node("Mul", {match.x, match.x});
        });
        for (const reweave::Node& node : model.nodes())
            std::cout << node.op() << ' ';
        std::cout << '\n';
        reweave::save(model, argv[2]);
    } catch (const reweave::Error& error) {
        std::cerr << "error: " << error.what() << '\n';
        return 1;
    }
}
