// What `info` and `audit` find in a model.
#pragma once

#include "io/sizes.hpp"
#include "tools/compare/summary.hpp"
#include "tools/convert/audit.hpp"

namespace reweave::driver {

struct Interface {
    struct End {
        std::string name;
        ir::Facts facts;
        bool has_default = false;
    };
    std::vector<End> inputs, outputs;
};

Interface interface_of(const ir::Graph& graph);
/// "?" for an unknown, whose key means nothing to a reader.
std::string dim_text(const ir::Dim& dim);

struct Info {
    std::int64_t ir_version = 0;
    /// The standard domain is "ai.onnx".
    std::vector<ir::Opset> opsets;
    Interface interface;
    std::size_t functions = 0;
    bool external_data = false;
    comparing::Summary summary = {};
    /// The sizes that the arithmetic is counted at, such as "batch=1".
    std::vector<std::string> assumed = {};
};

Info describe_model(ir::Model model, const io::Sizes& sizes);
converting::Audit audit_model(ir::Model model, const io::Sizes& sizes);

} // namespace reweave::driver
