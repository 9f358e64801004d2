#include "io/opset.hpp"

#include "io/forms.hpp"
#include "io/inlining.hpp"
#include "io/libonnx.hpp"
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

using FunctionPointer = std::shared_ptr<const ir::Function>;

/// Functions are shared and immutable, so each is converted once, into a copy. One whose form depends
/// on a call's attributes or shapes has no such copy; its calls are inlined.
class FunctionConverter {
  public:
    FunctionConverter(std::int64_t from, std::int64_t to) : from_(from), to_(to) {}

    /// Null if the new opset cannot express it.
    FunctionPointer convert(const FunctionPointer& function) {
        const auto [converted, is_new] = done_.try_emplace(function);
        if (is_new) {
            auto copy = std::make_shared<ir::Function>(*function);
            try {
                convert_callees(copy->body);
                convert_graph(copy->body, from_, to_);
                converted->second = std::move(copy);
            } catch (const Error&) { // if its nodes are at fault, they fail again in a caller
                return nullptr;
            }
        }
        return converted->second;
    }

    void convert_callees(ir::Graph& graph) {
        for (ir::NodeId id{0}; id.index < graph.node_limit(); ++id.index) { // calls nest to a bounded depth
            for (ir::Body& body : graph[id].bodies)
                convert_callees(body.graph);
            if (graph[id].removed || !graph[id].callee)
                continue;
            if (FunctionPointer converted = convert(graph[id].callee))
                graph[id].callee = std::move(converted);
            else
                inline_call(graph, id);
        }
    }

  private:
    std::int64_t from_, to_;
    std::map<FunctionPointer, FunctionPointer> done_;
};

/// Nodes that came out of a function have no facts yet, and some are legacy only for want of them.
void lift_again(ir::Graph& graph, std::int64_t opset) {
    for (const ir::NodeId id : graph.order()) {
        if (graph[id].legacy)
            lift(graph, id, opset);
        if (graph[id].legacy)
            infer_opaque(graph, id, opset);
        try {
            ops::infer(graph, id);
        } catch (const TypeError&) { // it may be in a branch that never runs; inferring the whole model decides
            continue;
        }
        for (ir::Body& body : graph[id].bodies)
            lift_again(body.graph, opset);
    }
}

void inline_calls(ir::Graph& graph) {
    for (ir::NodeId id{0}; id.index < graph.node_limit(); ++id.index) { // loading bounds how many nodes this makes
        for (ir::Body& body : graph[id].bodies)
            inline_calls(body.graph);
        if (!graph[id].removed && graph[id].callee)
            inline_call(graph, id);
    }
}

/// The IR version of the ONNX release that brought `opset`.
std::int64_t ir_version_for(std::int64_t opset) {
    constexpr std::array<std::int64_t, 10> first_opsets{9, 10, 11, 12, 15, 19, 21, 23, 24, 25};
    return 3 + std::ranges::count_if(first_opsets, [&](std::int64_t first) { return first <= opset; });
}

/// The first IR version that has the types of a graph's values, which an operator of another domain may read.
std::int64_t ir_version_for(const ir::Graph& graph) {
    // The numbers of the first 8-bit float, 4-bit integer, 4-bit float, `f8e8m0` and 2-bit integer.
    constexpr std::array<int, 5> first_types{17, 21, 23, 24, 25};
    std::int64_t version = 3;
    const auto note = [&](ir::ValueId id) {
        const ir::Value& value = graph[id];
        const auto is_older = [&](int first) { return first <= static_cast<int>(value.facts.dtype); };
        if (const std::int64_t releases = std::ranges::count_if(first_types, is_older); releases > 0)
            version = std::max(version, 8 + releases);
        if (value.facts.kind == ir::Facts::Kind::other && value.kind == ir::Value::Kind::input) // may be an optional
            version = std::max<std::int64_t>(version, 8);
        if (value.facts.kind == ir::Facts::Kind::sequence || value.encoding != ir::Value::Encoding::dense)
            version = std::max<std::int64_t>(version, 6);
    };
    std::ranges::for_each(graph.inputs(), note);
    for (const ir::Graph::Output& output : graph.outputs())
        note(output.value);
    for (const ir::NodeId id : graph.order()) {
        for (const ir::ValueId operand : graph[id].operands)
            if (operand)
                note(operand);
        for (const ir::Body& body : graph[id].bodies)
            version = std::max(version, ir_version_for(body.graph));
    }
    return version;
}

bool is_stranded(const ir::Node& node, std::int64_t from, std::int64_t to) {
    return node.legacy && schema::native(node.op, from) != schema::native(node.op, to);
}

void replace_legacy(ir::Graph& graph, std::int64_t from, std::int64_t to) {
    for (const ir::NodeId id : graph.order()) {
        for (ir::Body& body : graph[id].bodies)
            replace_legacy(body.graph, from, to);
        if (!is_stranded(graph[id], from, to))
            continue;
        lift(graph, id, from);                     // more may be known by now
        if (graph[id].op.is("LayerNormalization")) // ONNX took ONNX Runtime's as it was
            graph[id].legacy = false;
        if (graph[id].legacy)
            spell_legacy(graph, id, from, to);
    }
}

struct Refusals {
    std::vector<std::string> lines;
    bool has_legacy = false;
};

void add_refusals(const ir::Graph& graph, std::int64_t from, std::int64_t to, Refusals& refusals) {
    for (const ir::NodeId id : graph.order()) {
        for (const ir::Body& body : graph[id].bodies)
            add_refusals(body.graph, from, to, refusals);
        if (is_stranded(graph[id], from, to)) {
            refusals.has_legacy = true;
            refusals.lines.push_back(cat(describe(graph, id), " of opset ", from, " has no equal in opset ", to));
        }
        // What an older opset allowed, a newer one allows too.
        if (needs_lowering(graph[id], to) &&
            !(to >= from ? lower(graph, id, to).has_value() : expressible(graph, id, to)))
            refusals.lines.push_back(cat(describe(graph, id), "; it needs opset ",
                                         opset_needed(graph, id, to).value_or(schema::newest_opset())));
    }
}

void require_expressible(const ir::Graph& graph, std::int64_t from, std::int64_t to) {
    Refusals refusals;
    add_refusals(graph, from, to, refusals);
    if (refusals.lines.empty())
        return;
    const std::string list = refusals.lines.size() == 1
                                 ? refusals.lines[0]
                                 : cat(refusals.lines.size(), " nodes:\n  ", join(refusals.lines, "\n  "));
    if (refusals.has_legacy)
        fail<Unsupported>("unsupported conversion: ", list);
    fail("opset ", to, " cannot express ", list);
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

std::int64_t usual_opset(std::int64_t ir_version) {
    std::int64_t opset = 21;
    while (ir_version_for(opset) > std::max<std::int64_t>(ir_version, 3))
        --opset;
    return opset;
}

void convert_graph(ir::Graph& graph, std::int64_t from, std::int64_t to) {
    replace_legacy(graph, from, to);
    require_expressible(graph, from, to);
}

void inline_functions(ir::Model& model) {
    inline_calls(model.graph);
    model.functions.clear();
    lift_again(model.graph, model.opset());
    ops::infer(model.graph);
}

void convert_opset(ir::Model& model, std::int64_t opset, const std::function<void(ir::Model&)>& spell) {
    const std::int64_t from = model.opset();
    if (opset == from)
        return;
    if (opset < 7 || opset > schema::newest_opset())
        fail("cannot convert to opset ", opset, ": the opsets are 7 to ", schema::newest_opset());
    ir::Model converted = model; // a refusal leaves the model as it was
    FunctionConverter functions(from, opset);
    functions.convert_callees(converted.graph);
    for (FunctionPointer& function : converted.functions)
        function = functions.convert(function);
    std::erase(converted.functions, nullptr);
    if (!model.functions.empty())
        lift_again(converted.graph, from);
    replace_legacy(converted.graph, from, opset);
    ops::infer(converted.graph);
    if (spell)
        spell(converted);
    require_expressible(converted.graph, from, opset);
    converted.set_opset("", opset);
    // Version 3 would make constants of the initializers that are inputs.
    const std::int64_t needed = std::max({std::int64_t{4}, ir_version_for(opset), ir_version_for(converted.graph)});
    converted.ir_version =
        opset < from ? std::min(model.ir_version, needed) : std::max(model.ir_version, ir_version_for(opset));
    model = std::move(converted);
}

} // namespace reweave::io
