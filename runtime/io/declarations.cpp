#include "io/declarations.hpp"

#include "io/io.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::io {
namespace {

/// The sizes that a node has whatever its inputs are: those of its weights, and the integers that it is given.
std::set<std::int64_t> fixed_sizes(const ir::Graph& graph, const ir::Node& node) {
    std::set<std::int64_t> sizes;
    for (const ir::ValueId input : node.inputs()) {
        if (!input || !graph[input].facts.constant)
            continue;
        const ir::Facts& facts = graph[input].facts;
        sizes.insert(facts.constant.shape().begin(), facts.constant.shape().end());
        for (const ir::Dim& element : ops::symbolic_elements(facts).value_or(std::vector<ir::Dim>()))
            sizes.insert(element.value());
    }
    for (const auto& [name, value] : node.attributes) {
        if (const auto* number = std::get_if<std::int64_t>(&value))
            sizes.insert(*number);
        else if (const auto* list = std::get_if<ir::Ints>(&value))
            sizes.insert(list->begin(), list->end());
    }
    sizes.erase(1); // it is in every list, and is the usual stale batch
    return sizes;
}

/// Whether `input` has the size that `declared` has at `axis`, counting from either end.
bool shares_size(const ir::Shape& input, const ir::Shape& declared, std::size_t axis) {
    const std::size_t back = declared.rank() - axis;
    return (axis < input.rank() && input[axis] == declared[axis]) ||
           (back <= input.rank() && input[input.rank() - back] == declared[axis]);
}

template <class Change> ir::Extra with_each_dim(const ir::Extra& declared, Change change) {
    onnx::ValueInfoProto info;
    from_extra(declared, info);
    if (!info.type().tensor_type().has_shape())
        return declared;
    for (auto& dim : *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim())
        change(dim);
    return to_extra(info);
}

} // namespace

ir::Shape credible(const ir::Graph& graph, const ir::Node& node, const ir::Shape& declared, std::uint64_t key) {
    const auto varies = [&](ir::ValueId input) { return input && !graph[input].facts.constant; };
    if (!declared.has_rank() || std::ranges::none_of(node.operands, varies))
        return declared;
    const std::set<std::int64_t> fixed = fixed_sizes(graph, node);
    std::vector<ir::Dim> dims = declared.dims();
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
        const auto shares = [&](ir::ValueId input) {
            return varies(input) && shares_size(graph[input].facts.shape, declared, axis);
        };
        if (dims[axis].is_known() && !fixed.contains(dims[axis].value()) && std::ranges::none_of(node.operands, shares))
            dims[axis] = ir::Dim::unknown(mix(key, axis));
    }
    return dims;
}

void declare(const ir::Facts& facts, End end, onnx::ValueInfoProto& info) {
    const bool is_tensor = facts.kind == ir::Facts::Kind::tensor;
    const bool nested = end == End::body_input || end == End::body_output;
    if (!info.has_type() || !is_tensor || !info.type().has_tensor_type()) {
        if (onnx::TypeProto type; !info.has_type() && write_type(facts, type)) {
            if (nested && is_tensor)
                type.mutable_tensor_type()->clear_shape();
            *info.mutable_type() = std::move(type);
        }
        return;
    }
    auto& tensor = *info.mutable_type()->mutable_tensor_type();
    if (facts.dtype != DType::undefined)
        tensor.set_elem_type(static_cast<int>(facts.dtype));
    if (end == End::body_input || !facts.shape.has_rank() || (nested && !tensor.has_shape()))
        return;
    auto& dims = *tensor.mutable_shape()->mutable_dim();
    if (std::cmp_not_equal(dims.size(), facts.shape.rank())) {
        dims.Clear();
        for (std::size_t axis = 0; axis < facts.shape.rank(); ++axis)
            dims.Add();
    }
    for (int axis = 0; axis < dims.size(); ++axis) {
        const ir::Dim& size = facts.shape[axis];
        onnx::TensorShapeProto::Dimension& dim = dims[axis];
        const bool is_blank = dim.has_dim_value() ? dim.dim_value() < 0 : !declared_dim(dim.dim_param());
        if (size.is_known())
            dim.set_dim_value(size.value());
        else if (size.name() && (is_blank || end == End::input))
            dim.set_dim_param(dim_name(size));
        else if (!is_blank && end == End::input)
            dim.clear_value();
    }
}

ir::Facts without_numbers(const ir::Facts& facts) {
    std::vector<ir::Dim> dims = facts.shape.dims();
    for (std::size_t axis = 0; axis < dims.size(); ++axis)
        if (dims[axis].is_known())
            dims[axis] = ir::Dim::unknown(mix(facts.identity, axis));
    return {.kind = facts.kind, .dtype = facts.dtype, .shape = facts.shape.has_rank() ? dims : facts.shape};
}

void InnerTypes::declare(const ir::Facts& facts, onnx::ValueInfoProto& info) {
    if (facts.kind == ir::Facts::Kind::sequence)
        info.clear_type();
    io::declare(facts, End::output, info);
    if (!info.type().tensor_type().has_shape())
        return;
    auto& dims = *info.mutable_type()->mutable_tensor_type()->mutable_shape()->mutable_dim();
    const bool is_ranked = facts.kind == ir::Facts::Kind::tensor && facts.shape.has_rank();
    for (int axis = 0; axis < dims.size(); ++axis) {
        if (is_ranked && facts.shape[axis].is_known())
            continue;
        onnx::TensorShapeProto::Dimension& dim = dims[axis];
        if (dim.has_dim_value())
            dim.clear_value();
        if (!is_ranked)
            continue;
        const ir::Dim& size = facts.shape[axis];
        if (size.name())
            dim.set_dim_param(dim_name(size));
        else if (names_formulas_)
            dim.set_dim_param(names_.emplace(size.hash(), cat("computed_size_", names_.size())).first->second);
        else if (declared_dim(dim.dim_param()))
            names_.emplace(size.hash(), dim.dim_param());
        else if (const auto lent = names_.find(size.hash()); lent != names_.end())
            dim.set_dim_param(lent->second);
    }
}

void declare_sizes(ir::Graph& graph, const NamedSizes& sizes) {
    std::vector<ir::Graph::Output> outputs = graph.outputs();
    for (ir::Graph::Output& output : outputs)
        output.extra = with_each_dim(output.extra, [&](onnx::TensorShapeProto::Dimension& dim) {
            if (const auto size = sizes.find(dim.dim_param()); size != sizes.end())
                dim.set_dim_value(size->second);
        });
    graph.set_outputs(std::move(outputs));
}

ir::Extra without_size_names(const ir::Extra& declared) {
    return with_each_dim(declared, [](onnx::TensorShapeProto::Dimension& dim) {
        if (dim.has_dim_param())
            dim.clear_value();
    });
}

ir::Extra with_axes_moved(const ir::Extra& declared, const ir::Ints& permutation) {
    std::vector<onnx::TensorShapeProto::Dimension> old;
    with_each_dim(declared, [&](const auto& dim) { old.push_back(dim); });
    if (old.size() != permutation.size())
        return declared;
    auto source = permutation.begin();
    return with_each_dim(declared, [&](auto& dim) { dim = old[*source++]; });
}

} // namespace reweave::io
