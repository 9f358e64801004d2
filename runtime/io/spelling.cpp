// Nodes that have no equal among the newest forms, spelled with several that are.
#include "io/forms.hpp"

#include <algorithm>
#include <limits>

namespace reweave::io {
namespace {

constexpr std::array windowed{"Conv",    "ConvInteger", "QLinearConv", "ConvTranspose",
                              "MaxPool", "AveragePool", "LpPool"};

class Speller {
  public:
    Speller(ir::Graph& graph, ir::NodeId id, std::int64_t from, std::int64_t to)
        : graph_(graph), id_(id), node_(graph[id]), from_(from), to_(to) {}

    ir::ValueId run() {
        if (has_references(node_.attributes) || node_.outputs.empty())
            return {};
        if (node_.op.is("Scan") && from_ == 8)
            return scan_each_sample();
        if (node_.outputs.size() != 1)
            return {};
        const ir::ValueId result = node_.legacy ? spell() : without_negative_pads();
        if (!result)
            return {};
        graph_[heir_ ? heir_ : graph_[result].producer].name = node_.name;
        succeed(node_.outputs[0], result);
        graph_.remove(id_);
        return result;
    }

  private:
    void succeed(ir::ValueId old, ir::ValueId result) {
        graph_[result].name = graph_[old].name;
        graph_[result].extra = graph_[old].extra;
        graph_[result].facts.dtype = graph_[old].facts.dtype;
        graph_[result].facts.shape = graph_[old].facts.shape;
        graph_.replace_uses(old, result);
    }

    ir::ValueId add(std::string_view op, std::vector<ir::ValueId> inputs, ir::Attributes attributes = {}) {
        const ir::NodeId id = graph_.add_node(ir::Op(op), std::move(inputs), 1, std::move(attributes), node_.position);
        graph_[id].extra = node_.extra;
        if (graph_[id].op == node_.op)
            heir_ = id;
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
        if (op.is("BatchNormalization") && node_.attributes.get_int("is_test", from_ >= 7 ? 1 : 0) != 0)
            return batch_normalization();
        if (op.is("Resize"))
            return from_ == 10 ? nearest_either_way() : nearest_to_centres();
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

    /// In opset 8 every input and output of a Scan has the batch first. So a Scan over that runs the new form.
    ir::ValueId scan_each_sample() {
        if (node_.inputs().empty() || node_.input(0) || node_.bodies.size() != 1) // each sample has its own length
            return {};
        ir::Graph body(graph_.identity(node_.outputs[0]));
        std::vector<ir::ValueId> operands;
        for (std::size_t i = 1; i < node_.operands.size(); ++i) {
            const ir::Facts type = ir::Facts::tensor(graph_[node_.operands[i]].facts.dtype, ir::Shape::unranked(i));
            operands.push_back(i < node_.inputs().size() ? body.add_input({}, type) : body.add_capture({}, type));
        }
        ir::Node inner = node_;
        inner.legacy = false;
        inner.attributes.erase("directions");
        if (const ir::Attribute* directions = node_.attributes.find("directions"))
            inner.attributes.set("scan_input_directions", *directions);
        for (const ir::ValueId output : std::vector(body[body.add_copy(std::move(inner), operands)].outputs))
            body.add_output(output, {});

        ir::Node outer{.op = node_.op,
                       .outputs = node_.outputs,
                       .attributes = {{"num_scan_inputs", std::ssize(body.inputs())}},
                       .capture_count = node_.capture_count};
        outer.bodies.push_back({"body", std::move(body)});
        const ir::NodeId id =
            graph_.add_copy(std::move(outer), {node_.operands.begin() + 1, node_.operands.end()}, node_.position);
        for (std::size_t slot = 0; slot < node_.outputs.size(); ++slot)
            succeed(node_.outputs[slot], graph_[id].outputs[slot]);
        graph_.remove(id_);
        return graph_[id].outputs[0];
    }

    /// Under `spatial = 0` each place of each channel has its own statistics, which then simply broadcast.
    ir::ValueId batch_normalization() {
        const ir::ValueId x = node_.input(0);
        if (node_.attributes.get_int("spatial", 1) != 0 || !is_float(graph_[x].facts.dtype) || !shape(0).has_rank() ||
            shape(1).rank() + 1 != shape(0).rank())
            return {};
        const ir::ValueId epsilon =
            graph_.add_constant(Tensor::scalar(graph_[x].facts.dtype, node_.attributes.get_float("epsilon", 1e-5F)));
        const ir::ValueId factor = add("Div", {node_.input(1), add("Sqrt", {add("Add", {node_.input(4), epsilon})})});
        return add("Add", {add("Mul", {add("Sub", {x, node_.input(3)}), factor}), node_.input(2)});
    }

    /// Opset 10 does not say which element is nearest. ONNX Runtime rounds up where it shrinks, and else down.
    ir::ValueId nearest_either_way() {
        if (node_.attributes.get_string("mode", "nearest") != "nearest" || !node_.input(1))
            return {};
        const ir::ValueId one = graph_.add_constant(Tensor::scalar(DType::f32, 1));
        ir::ValueId result = node_.input(0);
        for (const auto& [limit, rounding] : {std::pair("Min", "ceil"), std::pair("Max", "floor")})
            result = add("Resize", {result, {}, add(limit, {node_.input(1), one})},
                         {{"coordinate_transformation_mode", "asymmetric"}, {"nearest_mode", rounding}});
        return result;
    }

    /// `tf_half_pixel_for_nn` reads half a place after `half_pixel`, which another rounding can make up for.
    ir::ValueId nearest_to_centres() {
        ir::Attributes attributes = node_.attributes;
        const std::string rounding = attributes.get_string("nearest_mode", "round_prefer_floor");
        if (attributes.get_string("coordinate_transformation_mode", "") != "tf_half_pixel_for_nn" ||
            attributes.get_string("mode", "nearest") != "nearest" ||
            (rounding != "floor" && rounding != "round_prefer_floor"))
            return {};
        attributes.erase("coordinate_transformation_mode");
        attributes.set("nearest_mode", rounding == "floor" ? "round_prefer_ceil" : "ceil");
        const bool has_sizes = static_cast<bool>(node_.input(3));
        return add("Resize",
                   has_sizes ? std::vector<ir::ValueId>{node_.input(0), {}, {}, node_.input(3)}
                             : std::vector<ir::ValueId>{node_.input(0), {}, node_.input(2)},
                   std::move(attributes));
    }

    /// A negative pad crops the input of a convolution or a pooling, and lengthens the result of a ConvTranspose.
    ir::ValueId without_negative_pads() {
        ir::Attributes attributes = node_.attributes;
        ir::Ints pads = attributes.get_ints("pads");
        ir::Ints excess(pads.size());
        constexpr std::int64_t lowest = -(1 << 30);
        if (pads.size() % 2 != 0 || std::ranges::min(pads) < lowest || attributes.get_int("ceil_mode", 0) != 0)
            return {};
        for (std::size_t i = 0; i < pads.size(); ++i) {
            excess[i] = -std::min<std::int64_t>(pads[i], 0);
            pads[i] += excess[i];
        }
        attributes.set("pads", pads);
        if (const std::string mode = attributes.get_string("auto_pad", "");
            (!mode.empty() && mode != "NOTSET") || attributes.has("output_shape")) {
            attributes.erase("pads"); // they count for nothing
            return add(node_.op.name(), node_.operands, std::move(attributes));
        }
        const auto middle = excess.begin() + std::ssize(excess) / 2;
        ir::Ints before(excess.begin(), middle), after(middle, excess.end());
        for (ir::Ints* side : {&before, &after})
            side->insert(side->begin(), 2, 0);
        return node_.op.is("ConvTranspose") ? lengthened(std::move(attributes), std::move(before), after)
                                            : cropped(std::move(attributes), before, std::move(after));
    }

    ir::ValueId cropped(ir::Attributes attributes, const ir::Ints& before, ir::Ints after) {
        for (std::int64_t& end : after)
            end = end > 0 ? -end : std::numeric_limits<std::int64_t>::max();
        std::vector<ir::ValueId> inputs = node_.operands;
        inputs[0] = add("Slice", {inputs[0], list(before), list(after)});
        return add(node_.op.name(), std::move(inputs), std::move(attributes));
    }

    /// The new places get the bias too.
    ir::ValueId lengthened(ir::Attributes attributes, ir::Ints pads, const ir::Ints& after) {
        ir::Ints column(after.size() - 1, 1);
        column[0] = -1;
        pads.insert(pads.end(), after.begin(), after.end());
        const ir::ValueId spread = add("ConvTranspose", {node_.input(0), node_.input(1)}, std::move(attributes));
        const ir::ValueId padded = add("Pad", {spread, list(pads)});
        return node_.input(2) ? add("Add", {padded, add("Reshape", {node_.input(2), list(column)})}) : padded;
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
    /// The new node of the same operator, if there is one.
    ir::NodeId heir_;
};

bool has_negative_pads(const ir::Node& node) {
    const auto* pads = std::get_if<ir::Ints>(node.attributes.find("pads"));
    return pads != nullptr && std::ranges::any_of(*pads, [](std::int64_t pad) { return pad < 0; }) &&
           std::ranges::any_of(windowed, [&](const char* name) { return node.op.is(name); });
}

} // namespace

ir::ValueId spell_legacy(ir::Graph& graph, ir::NodeId node, std::int64_t from, std::int64_t to) {
    return Speller(graph, node, from, to).run();
}

ir::ValueId spell_negative_pads(ir::Graph& graph, ir::NodeId node) {
    if (graph[node].legacy || graph[node].callee || !has_negative_pads(graph[node]))
        return {};
    return Speller(graph, node, 0, 0).run();
}

} // namespace reweave::io
