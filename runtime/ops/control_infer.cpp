// Inference through bodies. A loop-carried shape is a fixed point: it starts as the initial value's,
// and loses each dimension that an iteration may change.
#include "ops/control.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <unordered_set>

namespace reweave::ops {
namespace {

/// Below this depth a loop's body is inferred once, so that nesting cannot cost exponential time.
constexpr int max_fixed_point_depth = 3;
constexpr int max_rounds = 4;

/// Only the kind and the element type.
Facts vague(const Facts& facts, std::uint64_t key) {
    return {.kind = facts.kind, .dtype = facts.dtype, .shape = Shape::unranked(key)};
}

/// What holds of both; `key` names what does not.
Facts common(const Facts& a, const Facts& b, std::uint64_t key) {
    Facts both = vague(a, key);
    if (a.kind != b.kind)
        both.kind = Facts::Kind::other;
    if (a.dtype == DType::undefined)
        both.dtype = b.dtype;
    if (both.kind != Facts::Kind::tensor)
        return both;
    if (a.shape == b.shape) {
        both.shape = a.shape;
        const std::optional<SymDims> elements = symbolic_elements(a);
        if (elements && elements == symbolic_elements(b))
            both.elements = std::make_shared<const SymDims>(*elements);
    } else if (a.shape.has_rank() && b.shape.has_rank() && a.shape.rank() == b.shape.rank()) {
        SymDims dims = a.shape.dims();
        for (std::size_t i = 0; i < dims.size(); ++i)
            if (dims[i] != b.shape[i])
                dims[i] = Dim::unknown(mix(key, i));
        both.shape = std::move(dims);
    }
    return both;
}

class Control {
  public:
    Control(ir::Graph& graph, ir::NodeId id, int depth) : graph_(graph), node_(graph[id]), depth_(depth) {
        for (const ir::ValueId operand : node_.operands) {
            if (!operand)
                continue;
            const Shape& shape = graph_[operand].facts.shape;
            outer_.insert(shape.hash());
            for (const Dim& dim : shape.dims())
                outer_.insert(dim.hash());
        }
    }

    std::vector<Facts> infer() {
        for (ir::Body& body : node_.bodies)
            for (std::size_t i = 0; i < std::min<std::size_t>(node_.capture_count, body.graph.captures().size()); ++i)
                body.graph[body.graph.captures()[i]].facts = graph_[node_.captures()[i]].facts;
        if (!node_.legacy && node_.op.is("If"))
            return branches();
        if (!node_.legacy && node_.op.is("Loop"))
            return loop();
        if (!node_.legacy && node_.op.is("Scan"))
            return scan();
        if (!node_.legacy && node_.op.is("SequenceMap"))
            return map();
        for (ir::Body& body : node_.bodies)
            infer_body(body.graph, depth_ + 1);
        return {};
    }

  private:
    [[nodiscard]] const Facts& input(std::size_t i) const {
        if (!node_.input(i))
            fail<TypeError>(node_.op, " needs its input ", i);
        return graph_[node_.input(i)].facts;
    }

    [[nodiscard]] std::uint64_t output_key(std::size_t slot) const { return graph_.identity(node_.outputs[slot]); }

    /// Names what an input of a body has in one iteration only.
    [[nodiscard]] std::uint64_t inner_key(std::size_t slot) const { return mix(mix(output_key(0), 0x626F6479), slot); }

    static const Facts& result(const ir::Graph& body, std::size_t i) { return body[body.outputs()[i].value].facts; }

    static void bind(ir::Graph& body, std::size_t i, Facts facts) {
        const ir::ValueId value = body.inputs()[i];
        if (facts.dtype == DType::undefined)
            facts.dtype = body[value].facts.dtype;
        facts.constant = {};
        facts.elements = nullptr;
        facts.items = nullptr;
        facts.identity = body.identity(value);
        body[value].facts = std::move(facts);
    }

    /// Whether `dim` means the same outside the body, and so in every iteration.
    [[nodiscard]] bool is_outer(const Dim& dim) const { return !ir::has_unknown(dim) || outer_.contains(dim.hash()); }

    /// The facts of a body's value, with new unknowns for those that belong to the body.
    [[nodiscard]] Facts exported(const Facts& facts, std::uint64_t key) const {
        Facts outer = vague(facts, key);
        if (facts.kind != Facts::Kind::tensor)
            return outer;
        if (!facts.shape.has_rank()) {
            if (outer_.contains(facts.shape.hash()))
                outer.shape = facts.shape;
            return outer;
        }
        SymDims dims = facts.shape.dims();
        for (std::size_t i = 0; i < dims.size(); ++i)
            if (!is_outer(dims[i]))
                dims[i] = Dim::unknown(mix(key, i));
        outer.shape = std::move(dims);
        if (const auto elements = symbolic_elements(facts);
            elements && std::ranges::none_of(*elements, ir::has_unknown))
            outer.elements = std::make_shared<const SymDims>(*elements);
        return outer;
    }

    std::vector<Facts> branches() {
        const Facts& condition = input(0);
        require(condition.dtype == DType::boolean || condition.dtype == DType::undefined,
                "the condition of an If must be bool");
        ir::Graph& yes = node_.bodies[body_index(node_, "then_branch", 0, node_.outputs.size())].graph;
        ir::Graph& no = node_.bodies[body_index(node_, "else_branch", 0, node_.outputs.size())].graph;
        infer_body(yes, depth_ + 1);
        infer_body(no, depth_ + 1);
        const SymDims decision = symbolic_elements(condition).value_or(SymDims{});
        std::vector<Facts> outputs(node_.outputs.size());
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            const Facts a = exported(result(yes, i), output_key(i));
            const Facts b = exported(result(no, i), output_key(i));
            if (a.dtype != b.dtype && a.dtype != DType::undefined && b.dtype != DType::undefined)
                fail<TypeError>("the branches give ", a.dtype, " and ", b.dtype, " for output ", i);
            if (decision.size() == 1 && decision[0].is_known())
                outputs[i] = decision[0] == 0 ? b : a;
            else
                outputs[i] = common(a, b, output_key(i));
        }
        return outputs;
    }

    /// Infers a body that turns its `count` inputs from `first_input` on into its outputs from
    /// `first_output` on, and gives the facts of their last values.
    std::vector<Facts> carry(ir::Graph& body, std::size_t first_input, std::size_t first_output, std::size_t count) {
        std::vector<Facts> carried(count);
        for (std::size_t i = 0; i < count; ++i)
            carried[i] = common(input(first_input + i), input(first_input + i), inner_key(i));
        bool changed = true;
        for (int round = depth_ < max_fixed_point_depth ? 0 : max_rounds; changed && round <= max_rounds; ++round) {
            for (std::size_t i = 0; i < count; ++i) {
                if (round == max_rounds)
                    carried[i] = vague(carried[i], inner_key(i));
                bind(body, first_input + i, carried[i]);
            }
            infer_body(body, depth_ + 1);
            changed = false;
            for (std::size_t i = 0; i < count; ++i) {
                Facts next = common(carried[i], result(body, first_output + i), inner_key(i));
                changed |= next.shape != carried[i].shape || next.kind != carried[i].kind;
                carried[i] = std::move(next);
                carried[i].elements = nullptr;
            }
        }
        for (std::size_t i = 0; i < count; ++i)
            carried[i] = exported(carried[i], output_key(i));
        return carried;
    }

    /// `length` values of a body's output, stacked along `axis`.
    [[nodiscard]] Facts stacked(const Facts& item, const Dim& length, std::int64_t axis, std::size_t slot) const {
        const Facts outer = exported(item, output_key(slot));
        Facts stack = vague(outer, output_key(slot));
        if (outer.shape.has_rank()) {
            SymDims dims = outer.shape.dims();
            dims.insert(dims.begin() + static_cast<std::ptrdiff_t>(checked_axis(axis, dims.size() + 1)), length);
            stack.shape = std::move(dims);
        }
        return stack;
    }

    /// Known if there is a trip count, and the condition starts true and stays so.
    [[nodiscard]] Dim trip_count(const ir::Graph& body) const {
        const SymDims yes{1};
        const SymDims limit = node_.input(0) ? symbolic_elements(input(0)).value_or(SymDims{}) : SymDims{};
        ir::ValueId condition = body.outputs()[0].value;
        while (body.producer(condition) != nullptr && body.producer(condition)->op.is("Identity") &&
               body.producer(condition)->input(0))
            condition = body.producer(condition)->input(0);
        const bool starts = !node_.input(1) || symbolic_elements(input(1)) == yes;
        const bool stays = condition == body.inputs()[1] || symbolic_elements(result(body, 0)) == yes;
        return limit.size() == 1 && starts && stays ? max(limit[0], 0) : Dim::unknown(mix(inner_key(0), ~0ULL));
    }

    std::vector<Facts> loop() {
        const std::size_t count = std::max<std::size_t>(node_.inputs().size(), 2) - 2;
        require(count <= node_.outputs.size(), "a Loop needs an output for each value that it carries");
        ir::Graph& body = node_.bodies[body_index(node_, "body", count + 2, node_.outputs.size() + 1)].graph;
        // Both have one element; whether in a list or as a scalar is for the body to declare.
        for (std::size_t i = 0; i < 2; ++i) {
            const Shape& declared = body[body.inputs()[i]].facts.shape;
            bind(body, i, Facts::tensor(i == 0 ? DType::i64 : DType::boolean, SymDims(declared.rank(), 1)));
        }
        std::vector<Facts> outputs = carry(body, 2, 1, count);
        const Dim trips = trip_count(body);
        for (std::size_t i = count; i < node_.outputs.size(); ++i)
            outputs.push_back(stacked(result(body, i + 1), trips, 0, i));
        return outputs;
    }

    std::vector<Facts> scan() {
        const ScanLayout layout(node_);
        ir::Graph& body = node_.bodies[body_index(node_, "body", node_.inputs().size(), node_.outputs.size())].graph;
        Dim length = Dim::unknown(mix(inner_key(0), ~0ULL));
        for (std::size_t i = layout.states; i < node_.inputs().size(); ++i) {
            Facts item = vague(input(i), inner_key(i));
            if (input(i).shape.has_rank()) {
                SymDims dims = input(i).shape.dims();
                const std::size_t axis = checked_axis(layout.input_axes[i - layout.states], dims.size());
                length = unify(dims[axis], length);
                dims.erase(dims.begin() + static_cast<std::ptrdiff_t>(axis));
                item.shape = std::move(dims);
            }
            bind(body, i, std::move(item));
        }
        std::vector<Facts> outputs = carry(body, 0, 0, layout.states);
        for (std::size_t i = layout.states; i < node_.outputs.size(); ++i)
            outputs.push_back(stacked(result(body, i), length, layout.output_axes[i - layout.states], i));
        return outputs;
    }

    std::vector<Facts> map() {
        ir::Graph& body = node_.bodies[body_index(node_, "body", node_.inputs().size(), node_.outputs.size())].graph;
        for (std::size_t i = 0; i < node_.inputs().size(); ++i) {
            const bool whole = input(i).kind == Facts::Kind::tensor;
            bind(body, i, whole ? input(i) : Facts::tensor(input(i).dtype, Shape::unranked(inner_key(i))));
        }
        infer_body(body, depth_ + 1);
        std::vector<Facts> outputs(node_.outputs.size());
        for (std::size_t i = 0; i < outputs.size(); ++i) {
            outputs[i] = vague(result(body, i), output_key(i));
            outputs[i].kind = Facts::Kind::sequence;
        }
        return outputs;
    }

    ir::Graph& graph_;
    ir::Node& node_;
    int depth_;
    /// The hashes of the operands' shapes and dimensions.
    std::unordered_set<std::uint64_t> outer_;
};

} // namespace

std::vector<Facts> infer_control(ir::Graph& graph, ir::NodeId node, int depth) {
    return Control(graph, node, depth).infer();
}

std::size_t body_index(const ir::Node& node, std::string_view name, std::size_t inputs, std::size_t outputs) {
    for (std::size_t i = 0; i < node.bodies.size(); ++i) {
        const ir::Graph& body = node.bodies[i].graph;
        if (node.bodies[i].attribute != name)
            continue;
        if (body.inputs().size() != inputs || body.outputs().size() != outputs)
            fail<TypeError>(quote(name), " has ", body.inputs().size(), " inputs and ", body.outputs().size(),
                            " outputs, but needs ", inputs, " and ", outputs);
        return i;
    }
    fail<TypeError>(node.op, " needs the attribute ", quote(name));
}

ScanLayout::ScanLayout(const ir::Node& node) {
    const std::int64_t scanned = node.attributes.get_int("num_scan_inputs", 0);
    require(scanned >= 1 && scanned <= std::ssize(node.inputs()), "'num_scan_inputs' does not fit the inputs");
    states = node.inputs().size() - scanned;
    require(states <= node.outputs.size(), "a Scan needs an output for each state");
    const auto list = [&](std::string_view name, std::size_t size) {
        Ints values = node.attributes.get_ints(name, Ints(size));
        if (values.size() != size)
            fail<TypeError>("attribute ", quote(name), " must have ", size, " elements");
        return values;
    };
    input_axes = list("scan_input_axes", scanned);
    input_directions = list("scan_input_directions", scanned);
    output_axes = list("scan_output_axes", node.outputs.size() - states);
    output_directions = list("scan_output_directions", node.outputs.size() - states);
}

} // namespace reweave::ops
