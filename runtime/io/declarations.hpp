// The types that a file declares: how far they are believed, and what is written back.
#pragma once

#include "io/proto.hpp"

#include <unordered_map>

namespace reweave::io {

/// What can be believed of the declared shape of a result that inference cannot follow. Editing a
/// model's input leaves old numbers behind, so a number counts only if the node's operands or
/// attributes still have it. The others become unknowns keyed by `key`.
ir::Shape credible(const ir::Graph& graph, const ir::Node& node, const ir::Shape& declared, std::uint64_t key);

/// What an input or an output of a graph declares.
enum class End : std::uint8_t {
    input,       ///< of the main graph: exactly its facts, since callers must feed that
    body_input,  ///< the shape that the file gave it, which holds for every iteration
    output,      ///< the sizes that inference proves, and elsewhere what the file said
    body_output, ///< the same, but a shape that the file left open stays so
};

/// Brings the file's declaration, if there is one, up to date with `facts`.
void declare(const ir::Facts& facts, End end, onnx::ValueInfoProto& info);

/// The facts with an unknown for each size that is a number.
ir::Facts without_numbers(const ir::Facts& facts);

/// Declares the values inside a graph, in order. Runtimes compare sizes by name, so a size that is
/// a formula keeps the name that the file gave it, and lends that to later ones that equal it.
class InnerTypes {
  public:
    /// In opset 10, ONNX infers that a Slice keeps the name of the size that it cuts, and ONNX Runtime then shares
    /// a buffer between values that differ in size. A declared name overrules that, so there each formula gets one.
    explicit InnerTypes(std::int64_t opset) : names_formulas_(opset == 10) {}

    /// No number is kept that inference does not prove.
    void declare(const ir::Facts& facts, onnx::ValueInfoProto& info);

  private:
    std::unordered_map<std::uint64_t, std::string> names_;
    bool names_formulas_;
};

} // namespace reweave::io
