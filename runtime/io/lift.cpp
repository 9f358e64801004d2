// Most operators only ever gained element types, or attributes whose default is the old behaviour;
// their schemas say so. Each other change in ONNX's history has a step here, and its inverse in
// lower.cpp.
#include "io/forms.hpp"
#include "schema/registry.hpp"

#include <algorithm>
#include <limits>

namespace reweave::io {
namespace {

/// Works on a copy of the node's form, so that a step may give up at any point.
class Lifter {
  public:
    Lifter(ir::Graph& graph, ir::NodeId id, std::int64_t opset)
        : graph_(graph), id_(id), opset_(opset), op_(graph[id].op), attributes_(graph[id].attributes) {
        for (const ir::ValueId input : graph[id].inputs())
            inputs_.push_back({input, {}});
    }

    bool run() {
        if (opset_ < oldest_liftable(op_))
            return false;
        attributes_.erase("consumed_inputs"); // a hint for the allocator
        const schema::Schema* old = schema::find(op_, opset_);
        if (op_.is("Scatter"))
            op_ = ir::Op("ScatterElements");
        if (op_.is("Upsample"))
            op_ = ir::Op("Resize");
        const schema::Schema& newest = *schema::find(op_);
        keep_defaults(*old, newest);
        try {
            if (!move_lists() || !step(*old) || !fits(newest))
                return false;
        } catch (const TypeError&) { // an attribute that only the function's caller knows
            if (has_references(attributes_))
                return false;
            throw;
        }
        commit();
        return true;
    }

  private:
    [[nodiscard]] bool before(std::int64_t opset, std::string_view name) const {
        return opset_ < opset && op_.is(name);
    }
    [[nodiscard]] const ir::Facts& facts(std::size_t input) const { return graph_[inputs_[input].value].facts; }

    void set_input(std::size_t index, Tensor constant) {
        inputs_.resize(std::max(inputs_.size(), index + 1));
        inputs_[index] = {{}, std::move(constant)};
    }

    std::int64_t take_int(std::string_view name, std::int64_t fallback) {
        const std::int64_t value = attributes_.get_int(name, fallback);
        attributes_.erase(name);
        return value;
    }

    /// Makes a float attribute, if present, a scalar input.
    bool move_scalar(std::string_view name, std::size_t index, DType type) {
        if (!attributes_.has(name))
            return true;
        if (!is_float(type))
            return false;
        set_input(index, Tensor::scalar(type, attributes_.get_float(name, 0)));
        attributes_.erase(name);
        return true;
    }

    void keep_defaults(const schema::Schema& old, const schema::Schema& newest) {
        for (const schema::AttributeSchema& was : old.attributes) {
            const schema::AttributeSchema* now = newest.attribute(was.name);
            if (was.fallback && now != nullptr && now->fallback != was.fallback && !attributes_.has(was.name))
                attributes_.set(was.name, *was.fallback);
        }
    }

    bool move_lists() {
        const MovedAttributes moved = moved_lists(op_);
        for (std::size_t i = 0; opset_ < moved.since && i < moved.names.size(); ++i) {
            if (moved.names[i].empty() || !attributes_.has(moved.names[i]))
                continue;
            const ir::Ints list = attributes_.get_ints(moved.names[i]);
            attributes_.erase(moved.names[i]);
            if (!list.empty())
                set_input(i + 1, Tensor::list(list));
            else if (!op_.name().starts_with("Reduce")) // runtimes disagree on what it means
                return false;
        }
        return true;
    }

    bool step(const schema::Schema& old) {
        const std::vector<ir::ValueId>& outputs = graph_[id_].outputs;
        if (old.attribute("broadcast") != nullptr)
            return broadcast();
        if (old.attribute("is_test") != nullptr && take_int("is_test", 0) == 0)
            return false;
        if (opset_ < 13 && is_softmax(op_))
            return flattens_nothing(facts(0).shape, attributes_.get_int("axis", 1));
        if (before(14, "BatchNormalization"))
            return take_int("spatial", 1) == 1 && outputs.size() == 1;
        if (before(12, "Dropout")) // the old mask has no defined contents
            return (outputs.size() == 1 || graph_[outputs[1]].name.empty()) && move_scalar("ratio", 1, DType::f32);
        if (before(11, "Clip"))
            return clip();
        if (before(11, "Pad"))
            return move_scalar("value", 2, facts(0).dtype);
        if (before(11, "ConvTranspose"))
            return !has_implied_pads(attributes_);
        if (before(11, "Resize"))
            return upsample();
        if (before(13, "Resize"))
            return resize();
        if (before(10, "TopK"))
            set_input(1, Tensor::list(ir::Ints{take_int("k", 0)}));
        if (before(20, "DFT"))
            set_input(2, Tensor::list(ir::Ints{take_int("axis", 1)}).reshaped({}));
        if (before(18, "Split") && inputs_.size() == 1)
            attributes_.set("num_outputs", static_cast<std::int64_t>(outputs.size()));
        if (before(16, "RoiAlign"))
            attributes_.set("coordinate_transformation_mode", "output_half_pixel");
        if (before(20, "GridSample"))
            if (const std::string mode = attributes_.get_string("mode", ""); mode.starts_with("bi"))
                attributes_.set("mode", mode.substr(2));
        return true;
    }

    bool broadcast() {
        const bool broadcasts = take_int("broadcast", 0) != 0;
        if (op_.is("Gemm"))
            return true;
        const ir::Shape& a = facts(0).shape;
        const ir::Shape& b = facts(1).shape;
        const auto last = static_cast<std::int64_t>(a.rank() - b.rank());
        const std::int64_t axis = take_int("axis", last);
        return broadcasts ? is_suffix(a, b) && axis == last : a == b;
    }

    bool clip() {
        const DType type = facts(0).dtype;
        if (type == DType::f64) { // the old defaults are the limits of f32
            constexpr float largest = std::numeric_limits<float>::max();
            attributes_.set("min", attributes_.get_float("min", -largest));
            attributes_.set("max", attributes_.get_float("max", largest));
        }
        return is_float(type) && move_scalar("min", 1, type) && move_scalar("max", 2, type);
    }

    bool upsample() {
        const std::string mode = attributes_.get_string("mode", "nearest");
        if (opset_ < 9) {
            const ir::Floats scales = attributes_.get_floats("scales");
            set_input(1, Tensor::of({static_cast<std::int64_t>(scales.size())}, scales));
            attributes_.erase("scales");
        }
        if (!inputs_[1] || (mode != "nearest" && mode != "linear"))
            return false;
        // Opset 10 does not say which element is nearest when shrinking.
        if (opset_ == 10 && mode == "nearest" && !only_enlarges(facts(1).constant))
            return false;
        inputs_.insert(inputs_.begin() + 1, Operand{});
        attributes_.set("coordinate_transformation_mode", "asymmetric");
        if (mode == "nearest")
            attributes_.set("nearest_mode", "floor");
        return true;
    }

    bool resize() {
        if (inputs_[1] && facts(1).shape == ir::Shape::of(ir::Ints{0}))
            inputs_[1] = {};
        if (inputs_.size() > 3) // with `sizes`, `scales` is empty
            inputs_[2] = {};
        return attributes_.get_string("coordinate_transformation_mode", "") != "tf_half_pixel_for_nn";
    }

    [[nodiscard]] bool fits(const schema::Schema& newest) const {
        for (const auto& entry : attributes_)
            if (newest.attribute(entry.name) == nullptr && !entry.name.starts_with("__"))
                return false;
        for (std::size_t i = 0; i < inputs_.size(); ++i) {
            const schema::Parameter* parameter = parameter_at(newest.inputs, i);
            if (parameter == nullptr || (inputs_[i].value && !accepts(*parameter, facts(i))))
                return false;
        }
        return true;
    }

    void commit() {
        std::vector<ir::ValueId> values;
        values.reserve(inputs_.size());
        for (const Operand& input : inputs_)
            values.push_back(input.constant ? graph_.add_constant(input.constant) : input.value);
        if (!std::ranges::equal(values, graph_[id_].inputs()))
            graph_.set_inputs(id_, std::move(values));
        graph_[id_].op = op_;
        graph_[id_].attributes = std::move(attributes_);
    }

    ir::Graph& graph_;
    ir::NodeId id_;
    std::int64_t opset_;
    ir::Op op_;
    ir::Attributes attributes_;
    std::vector<Operand> inputs_;
};

} // namespace

void lift(ir::Graph& graph, ir::NodeId node, std::int64_t opset) {
    const ir::Op op = graph[node].op;
    // ONNX's inference and ONNX Runtime take any number but 1 for "no" here.
    if (const auto* keeps = std::get_if<std::int64_t>(graph[node].attributes.find("keepdims"));
        keeps != nullptr && *keeps != 1 && op.domain().empty() && !op.is("SplitToSequence"))
        graph[node].attributes.set("keepdims", std::int64_t{0});
    const schema::Schema* old = schema::find(op, opset);
    bool legacy = false;
    if (old == nullptr) // deprecated, or a runtime's own operator under a name that ONNX took later
        legacy = op.domain().empty() && schema::native(op, schema::newest_opset()) != nullptr;
    else if (old != schema::find(op))
        legacy = !Lifter(graph, node, opset).run();
    graph[node].legacy = legacy;
}

} // namespace reweave::io
