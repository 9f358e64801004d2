// Whether a rewrite kept the promise of its numerics level on one set of inputs.
#pragma once

#include "graph/graph.hpp"

#include <reweave/numerics.hpp>

namespace reweave::verify {

struct Finding {
    enum class Kind : std::uint8_t {
        /// The original fails on these inputs or is undefined there, or nothing is promised of them.
        moot,
        /// The reference engine cannot run one of the two.
        unsupported,
        kept,
        broken,
    };

    Kind kind = Kind::moot;
    std::string reason = {};
    /// Of a broken promise, or a `lossy` one: the outputs of the two graphs, as far as they ran.
    std::vector<Tensor> before = {}, after = {};
    /// A new overflow that the level allows.
    std::string remark = {};
};

Finding judge(const ir::Graph& before, const ir::Graph& after, std::span<const Tensor> feeds, Numerics level);

/// The shortest text that identifies the element within its type.
std::string element_text(const Tensor& tensor, std::size_t index);

} // namespace reweave::verify
