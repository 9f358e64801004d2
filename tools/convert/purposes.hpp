// Which nodes need `f32` because of what their results are used for.
//
// An index, a size, a coordinate, an angle and a threshold need every digit; a quotient and a logarithm need small
// numbers to stay above zero. The need passes backwards, as far as the nearest learned layer on activations, whose
// result is no more exact than its training anyway:
//
//     x -> Conv -> Add -> Mul -> Sin          positions -> Cast -> MatMul(frequencies) -> Cos
//          f16     f32    f32    f32                       f32     f32                    f32
//
// One sweep backwards, and another whenever the state of a loop gains a need.
#pragma once

#include "tools/convert/flow.hpp"

namespace reweave::converting {

struct Purpose {
    enum class Need : std::uint8_t { none, small_numbers, digits };
    Need need = Need::none;
    /// "an angle", and the node that reads it as one.
    std::string_view what;
    const ir::Graph* graph = nullptr;
    ir::NodeId reader;
    /// The node that has this purpose is that reader.
    bool is_own = false;
};

/// "it leads to an angle, in the Sin node 'x'".
std::string reason_for(const Purpose& purpose);

/// By `key_of`, for the nodes that have a need. It points into `graph`.
ByName<Purpose> find_purposes(const ir::Graph& graph);

} // namespace reweave::converting
