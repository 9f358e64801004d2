// A graph that ONNX Runtime offers, and parts of it as models.
#pragma once

#include "graph/model.hpp"

#include <onnxruntime_cxx_api.h>

#include <map>

namespace reweave::provider {

/// Nodes of an offer, ascending.
using Region = std::vector<std::size_t>;

class Offer {
  public:
    struct Node {
        Ort::ConstNode source;
        ir::Op op;
        /// The values that it reads, those that its bodies do included, and that it makes; the nodes that make the
        /// former.
        std::vector<std::string> inputs, outputs;
        std::vector<std::size_t> producers;
        /// It has no body, and only tensors of types that can be handed over.
        bool is_plain = true;
    };

    explicit Offer(const OrtGraph* graph);

    /// Each after those that it reads.
    [[nodiscard]] const std::vector<Node>& nodes() const { return nodes_; }
    [[nodiscard]] bool is_body() const { return graph_.GetParentNode() != nullptr; }
    /// Its inputs and outputs have their names in the offer. Its weights are copies.
    ir::Model model_of(const Region& region);

  private:
    struct Value {
        Ort::ConstValueInfo source;
        DType dtype = DType::undefined;
        /// -1 for a size that is open.
        std::optional<Tensor::Dims> shape;
        /// The nodes that read it, and one past the last if it is an output.
        std::vector<std::size_t> readers;
        Tensor constant;
    };

    /// Whether it is a tensor that can be handed over.
    bool add_value(const Ort::ConstValueInfo& info);
    Tensor constant_of(Value& value);

    Ort::ConstGraph graph_;
    std::vector<Node> nodes_;
    std::map<std::string, Value, std::less<>> values_;
};

/// The value's memory, which must outlive the tensor.
Tensor borrowed(const Ort::ConstValue& value);

} // namespace reweave::provider
