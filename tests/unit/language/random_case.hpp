// Small random graphs, and rule files whose patterns are loosened from parts of them, so that they
// often match, and often in several ways.
#pragma once

#include <cstdint>
#include <string>

namespace reweave::naive {

struct RandomCase {
    /// In ONNX's textual syntax.
    std::string model;
    /// One rule file, and the same with its alternatives, `&` operands and declarations in another order.
    std::string rules, shuffled;
};

/// The same on every platform.
RandomCase random_case(std::uint32_t seed);

/// A model with bodies and a local function, and phases of rules that rewrite it.
struct RandomBackEnd {
    std::string model = {}, rules = {};
};

RandomBackEnd random_back_end(std::uint32_t seed);

} // namespace reweave::naive
