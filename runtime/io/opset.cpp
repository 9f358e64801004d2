#include "io/opset.hpp"

#include "io/forms.hpp"
#include "ops/infer.hpp"
#include "ops/traits.hpp"
#include "schema/registry.hpp"
#include "support/few.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <map>

namespace reweave::io {
namespace {

/// The element types that a node gives to the type variables of a schema.
class TypeBinding {
  public:
    explicit TypeBinding(std::size_t most) : bound_(most) {}

    bool bind(const schema::Parameter* parameter, const ir::Facts& facts) {
        if (parameter == nullptr || !accepts(*parameter, facts))
            return false;
        if (parameter->type_variable.empty() || facts.dtype == DType::undefined)
            return true;
        for (const auto& [variable, type] : bound_.all().first(count_))
            if (variable == parameter->type_variable)
                return type == facts.dtype;
        bound_[count_++] = {parameter->type_variable, facts.dtype};
        return true;
    }

  private:
    Few<std::pair<std::string_view, DType>, 8> bound_;
    std::size_t count_ = 0;
};

/// `inputs` are values, or operands of an old form.
template <class Inputs>
bool types_fit(const ir::Graph& graph, const ir::Node& node, const Inputs& inputs, const schema::Schema& old) {
    TypeBinding binding(old.inputs.size() + old.outputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i)
        if (const ir::ValueId input = Operand{inputs[i]}.value)
            if (!binding.bind(parameter_at(old.inputs, i), graph[input].facts))
                return false;
    const std::size_t outputs = node.op.is("Dropout") ? 1 : node.outputs.size(); // its mask is unused
    for (std::size_t i = 0; i < outputs; ++i)
        if (!binding.bind(parameter_at(old.outputs, i), graph[node.outputs[i]].facts))
            return false;
    return true;
}

/// Most newer forms only take more element types. From opset 13 on, that holds of these operators.
const schema::Schema* same_but_for_types(const ir::Node& node, std::int64_t opset) {
    const bool is_simple =
        node.op.is("Transpose") || (node.attributes.empty() && ops::traits(node.op).unary && node.inputs().size() == 1);
    return opset >= 13 && is_simple ? schema::find(node.op, opset) : nullptr;
}

/// Spells a legacy node with nodes of the newest form.
class Speller {
  public:
    Speller(ir::Graph& graph, ir::NodeId id, std::int64_t from, std::int64_t to)
        : graph_(graph), id_(id), node_(graph[id]), from_(from), to_(to) {}

    bool run() {
        const ir::ValueId result =
            has_references(node_.attributes) || node_.outputs.size() != 1 ? ir::ValueId{} : spell();
        if (!result)
            return false;
        graph_[result].name = graph_[node_.outputs[0]].name;
        graph_[result].facts.dtype = graph_[node_.outputs[0]].facts.dtype;
        graph_[result].facts.shape = graph_[node_.outputs[0]].facts.shape;
        graph_[graph_[result].producer].name = node_.name;
        graph_.replace_uses(node_.outputs[0], result);
        graph_.remove(id_);
        return true;
    }

  private:
    ir::ValueId add(std::string_view op, std::vector<ir::ValueId> inputs, ir::Attributes attributes = {}) {
        const ir::NodeId id = graph_.add_node(ir::Op(op), std::move(inputs), 1, std::move(attributes), node_.position);
        return graph_[id].outputs[0];
    }
    ir::ValueId list(const ir::Ints& values) { return graph_.add_constant(Tensor::list(values)); }
    [[nodiscard]] ir::Shape shape(std::size_t input) const { return graph_[node_.input(input)].facts.shape; }

    ir::ValueId spell() {
        const ir::Op op = node_.op;
        if (op.is("GroupNormalization") && from_ >= 18 && node_.inputs().size() == 3)
            return group_normalization();
        const schema::Schema* old = schema::find(op, from_);
        if (old == nullptr)
            return {};
        if (is_softmax(op)) {
            const ir::ValueId rows = add("Flatten", {node_.input(0)}, {{"axis", node_.attributes.get_int("axis", 1)}});
            const ir::ValueId flat = add(op.name(), {rows}, {{"axis", std::int64_t{-1}}});
            graph_[rows].facts.shape = ir::Shape(
                std::vector{ir::Dim::unknown(graph_.identity(rows)), ir::Dim::unknown(graph_.identity(flat))});
            return add("Reshape", {flat, add("Shape", {node_.input(0)})}, {{"allowzero", std::int64_t{to_ >= 14}}});
        }
        if (op.is("ConvTranspose")) // opset 11 corrected the text; runtimes did not change
            return add("ConvTranspose", node_.operands, node_.attributes);
        if (op.is("Reshape") && node_.attributes.has("shape"))
            return add("Reshape", {node_.input(0), list(node_.attributes.get_ints("shape"))});
        if (op.is("Concat"))
            return add("Concat", node_.operands, {{"axis", node_.attributes.get_int("axis", 1)}});
        if (op.is("PRelu") && shape(1).has_rank()) // a list of slopes went along the channels
            return shape(1).rank() == 1 && shape(0).rank() != 1 ? aligned(1) : add("PRelu", node_.operands);
        if (old->attribute("broadcast") != nullptr && !op.is("Gemm")) {
            const bool placed = node_.attributes.get_int("broadcast", 0) != 0 && node_.attributes.has("axis");
            return placed ? aligned(node_.attributes.get_int("axis", 0)) : add(op.name(), node_.operands);
        }
        return {};
    }

    /// The operator with its second input's dimensions starting at `axis` of the first's.
    ir::ValueId aligned(std::int64_t axis) {
        const auto rank = static_cast<std::int64_t>(shape(1).rank());
        const auto room = static_cast<std::int64_t>(shape(0).rank()) - rank;
        if (!shape(0).has_rank() || !shape(1).has_rank() || axis < 0 || axis > room)
            return {};
        ir::Ints axes;
        for (std::int64_t i = 0; i < room - axis; ++i)
            axes.push_back(rank + i);
        const ir::ValueId second = axes.empty() ? node_.input(1) : add("Unsqueeze", {node_.input(1), list(axes)});
        return add(node_.op.name(), {node_.input(0), second});
    }

    /// Opset 18 has a scale and a bias for each group, and opset 21 for each channel.
    ir::ValueId group_normalization() {
        const std::int64_t groups = node_.attributes.get_int("num_groups", 0);
        const ir::Shape data = shape(0);
        if (data.rank() < 2 || !data[1].is_known() || groups <= 0 || data[1].value() % groups != 0)
            return {};
        std::vector<ir::ValueId> inputs = node_.operands;
        for (std::size_t i = 1; i < inputs.size(); ++i) {
            const ir::ValueId column = add("Unsqueeze", {inputs[i], list({1})});
            inputs[i] = add("Reshape", {add("Expand", {column, list({groups, data[1].value() / groups})}), list({-1})});
        }
        ir::Attributes attributes = node_.attributes;
        if (graph_[node_.input(0)].facts.dtype == DType::f64)
            attributes.set("stash_type", static_cast<std::int64_t>(DType::f64));
        return add("GroupNormalization", std::move(inputs), std::move(attributes));
    }

    ir::Graph& graph_;
    ir::NodeId id_;
    /// A copy, since adding nodes moves the original.
    ir::Node node_;
    std::int64_t from_, to_;
};

using FunctionPointer = std::shared_ptr<const ir::Function>;

/// Functions are shared and immutable, so each is converted once, into a copy.
class FunctionConverter {
  public:
    FunctionConverter(std::int64_t from, std::int64_t to) : from_(from), to_(to) {}

    FunctionPointer convert(const FunctionPointer& function) {
        FunctionPointer& converted = done_[function];
        if (!converted) {
            auto copy = std::make_shared<ir::Function>(*function);
            convert_graph(copy->body, from_, to_);
            convert_callees(copy->body);
            converted = std::move(copy);
        }
        return converted;
    }

    void convert_callees(ir::Graph& graph) {
        for (const ir::NodeId id : graph.order()) {
            if (graph[id].callee)
                graph[id].callee = convert(graph[id].callee);
            for (ir::Body& body : graph[id].bodies)
                convert_callees(body.graph);
        }
    }

  private:
    std::int64_t from_, to_;
    std::map<FunctionPointer, FunctionPointer> done_;
};

/// The IR version of the ONNX release that brought `opset`.
std::int64_t ir_version_for(std::int64_t opset) {
    constexpr std::array<std::int64_t, 10> first_opsets{9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
    return 3 + std::ranges::count_if(first_opsets, [&](std::int64_t first) { return first <= opset; });
}

} // namespace

bool expressible(const ir::Graph& graph, ir::NodeId node, std::int64_t opset) {
    if (!needs_lowering(graph[node], opset))
        return true;
    if (const schema::Schema* old = same_but_for_types(graph[node], opset))
        return types_fit(graph, graph[node], graph[node].inputs(), *old);
    const std::optional<OldForm> form = lower(graph, node, opset);
    return form && form->proved && types_fit(graph, graph[node], form->inputs, *schema::find(form->op, opset));
}

std::optional<std::int64_t> opset_needed(const ir::Graph& graph, ir::NodeId node, std::int64_t opset) {
    while (++opset <= schema::newest_opset())
        if (expressible(graph, node, opset))
            return opset;
    return std::nullopt;
}

void convert_graph(ir::Graph& graph, std::int64_t from, std::int64_t to) {
    for (const ir::NodeId id : graph.order()) {
        for (ir::Body& body : graph[id].bodies)
            convert_graph(body.graph, from, to);
        if (!graph[id].legacy || schema::native(graph[id].op, from) == schema::native(graph[id].op, to))
            continue;
        lift(graph, id, from); // more may be known by now
        if (graph[id].legacy && !Speller(graph, id, from, to).run())
            fail<Unsupported>("unsupported conversion: ", describe(graph, id), " of opset ", from,
                              " has no equal in opset ", to);
    }
    for (const ir::NodeId id : graph.order()) {
        if (!needs_lowering(graph[id], to))
            continue;
        // What an older opset allowed, a newer one allows too.
        if (to >= from ? lower(graph, id, to).has_value() : expressible(graph, id, to))
            continue;
        fail("opset ", to, " cannot express ", describe(graph, id), "; it needs opset ",
             opset_needed(graph, id, to).value_or(schema::newest_opset()));
    }
}

void convert_opset(ir::Model& model, std::int64_t opset) {
    const std::int64_t from = model.opset();
    if (opset == from)
        return;
    if (opset < 7 || opset > schema::newest_opset())
        fail("cannot convert to opset ", opset, ": the opsets are 7 to ", schema::newest_opset());
    ir::Model converted = model; // a refusal leaves the model as it was
    convert_graph(converted.graph, from, opset);
    FunctionConverter functions(from, opset);
    functions.convert_callees(converted.graph);
    for (FunctionPointer& function : converted.functions)
        function = functions.convert(function);
    ops::infer(converted.graph);
    converted.set_opset("", opset);
    converted.ir_version = std::max(model.ir_version, ir_version_for(opset));
    model = std::move(converted);
}

} // namespace reweave::io
