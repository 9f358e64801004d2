// What RNN, GRU and LSTM share with the code that compiles them.
#pragma once

#include "graph/attributes.hpp"

namespace reweave::ops {

/// A unary operator.
struct Activation {
    std::string op;
    ir::Attributes attributes;

    /// An attribute as given, or the operator's default.
    [[nodiscard]] float real(std::string_view name) const;
};

/// Those of every direction, in order, `each` for one. Each takes the next alpha and beta if it has a use for them.
std::vector<Activation> activations(const ir::Attributes& attributes, std::size_t each, std::size_t passes);

} // namespace reweave::ops
