// The inverse of each step in lift.cpp, and what the old forms cannot say.
#include "io/forms.hpp"

#include <algorithm>
#include <limits>

namespace reweave::io {
namespace {

bool is_index(const Tensor& tensor) {
    return tensor && is_integer(tensor.dtype());
}

bool has_negative(const ir::Ints& values) {
    return std::ranges::any_of(values, [](std::int64_t value) { return value < 0; });
}

bool all_ones(const ir::Ints& values) {
    return std::ranges::all_of(values, [](std::int64_t value) { return value == 1; });
}

ir::Op old_name(ir::Op op, std::int64_t opset) {
    if (opset < 10 && op.is("Resize"))
        return ir::Op("Upsample");
    return opset < 11 && op.is("ScatterElements") ? ir::Op("Scatter") : op;
}

class Lowerer {
  public:
    Lowerer(const ir::Graph& graph, ir::NodeId id, std::int64_t opset)
        : graph_(graph), node_(graph[id]), opset_(opset), form_{old_name(node_.op, opset), {}, node_.attributes} {
        inputs_.reserve(node_.operands.size());
        for (const ir::ValueId input : node_.inputs())
            inputs_.push_back({input, {}});
    }

    std::optional<OldForm> run() {
        const schema::Schema* old = schema::find(form_.op, opset_);
        const schema::Schema& newest = *schema::find(node_.op);
        if (old == nullptr || opset_ < oldest_liftable(form_.op))
            return std::nullopt;
        keep_defaults(*old, newest);
        try {
            if (!step(*old) || !move_lists())
                return std::nullopt;
            if (opset_ < 11 && !has_references(attributes_))
                count_axes_from_front();
        } catch (const TypeError&) { // an attribute that only the function's caller knows
            return std::nullopt;
        }
        while (!inputs_.empty() && !inputs_.back())
            inputs_.pop_back();
        // A Loop must list its condition, if only as left out.
        while (inputs_.size() < std::min(old->min_inputs, old->inputs.size()) &&
               old->inputs[inputs_.size()].arity == schema::Parameter::Arity::optional)
            inputs_.emplace_back();
        if (!drop_new_attributes(*old, newest) || !fits(*old))
            return std::nullopt;
        return std::move(form_);
    }

  private:
    [[nodiscard]] bool before(std::int64_t opset, std::string_view name) const {
        return opset_ < opset && node_.op.is(name);
    }
    [[nodiscard]] bool given(std::size_t index) const { return index < inputs_.size() && inputs_[index]; }
    /// Of an input of the newest form, which must be there.
    [[nodiscard]] const ir::Facts& facts(std::size_t index) const {
        if (!node_.input(index))
            throw TypeError("a required input is left out");
        return graph_[node_.input(index)].facts;
    }
    [[nodiscard]] Tensor constant(std::size_t index) const {
        if (!given(index))
            return {};
        return inputs_[index].value ? graph_[inputs_[index].value].facts.constant : inputs_[index].constant;
    }
    /// Removes an input, and gives its value if it is a constant.
    Tensor take(std::size_t index) {
        Tensor value = constant(index);
        set_input(index, {});
        return value;
    }
    void set_input(std::size_t index, Tensor value) {
        inputs_.resize(std::max(inputs_.size(), index + 1));
        inputs_[index] = {{}, std::move(value)};
    }
    bool assume(bool proved) {
        form_.proved &= proved;
        return true;
    }

    /// Makes a scalar input, if present, a float attribute that holds it exactly.
    bool move_scalar(std::size_t index, std::string_view name) {
        if (!given(index))
            return true;
        const Tensor value = take(index);
        if (!value || value.size() != 1 || !is_float(value.dtype()))
            return false;
        const double number = value.double_at(0);
        attributes_.set(name, static_cast<float>(number));
        return value.dtype() != DType::f64 || static_cast<float>(number) == number;
    }

    bool move_integer(std::size_t index, std::string_view name) {
        const Tensor value = take(index);
        if (!is_index(value) || value.size() != 1)
            return false;
        attributes_.set(name, value.int_at(0));
        return true;
    }

    bool move_lists() {
        const MovedAttributes moved = moved_lists(node_.op);
        for (std::size_t i = 0; opset_ < moved.since && i < moved.names.size(); ++i) {
            if (moved.names[i].empty() || !given(i + 1))
                continue;
            const Tensor list = take(i + 1);
            if (!is_index(list))
                return false;
            if (list.size() > 0) {
                attributes_.set(moved.names[i], list.to_ints());
                attributes_.erase("noop_with_empty_axes");
            } else if (!node_.op.name().starts_with("Reduce")) {
                return false;
            }
        }
        return true;
    }

    void keep_defaults(const schema::Schema& old, const schema::Schema& newest) {
        for (const schema::AttributeSchema& now : newest.attributes) {
            const schema::AttributeSchema* was = old.attribute(now.name);
            if (now.fallback && was != nullptr && was->fallback != now.fallback && !attributes_.has(now.name))
                attributes_.set(now.name, *now.fallback);
        }
    }

    bool step(const schema::Schema& old) {
        const ir::Op op = node_.op;
        if (old.attribute("is_test") != nullptr)
            attributes_.set("is_test", std::int64_t{1});
        if (before(11, "Gemm") && !given(2)) {
            if (!is_plain(facts(0).dtype))
                return false;
            set_input(2, Tensor::zeros(facts(0).dtype, {1}));
            attributes_.erase("beta");
        }
        if (old.attribute("broadcast") != nullptr)
            return broadcast();
        if (opset_ < 13 && is_softmax(op))
            return softmax();
        if (opset_ < 8 && (op.is("Max") || op.is("Min") || op.is("Sum") || op.is("Mean")))
            return assume(
                std::ranges::all_of(node_.inputs(), [&](auto v) { return graph_[v].facts.shape == facts(0).shape; }));
        if (before(13, "QuantizeLinear") || before(13, "DequantizeLinear")) {
            attributes_.erase("axis");
            return assume(facts(1).shape.has_rank() && product(facts(1).shape.dims()) == 1);
        }
        if (before(18, "ScatterElements") || before(18, "ScatterND"))
            return lacks_choice("reduction", "max") && lacks_choice("reduction", "min");
        if (before(14, "BatchNormalization"))
            return node_.outputs.size() == 1;
        if (before(11, "ConvTranspose"))
            return !has_implied_pads(attributes_);
        if (before(11, "Clip"))
            return clip();
        if (before(10, "TopK"))
            return move_integer(1, "k");
        if (before(20, "DFT")) {
            attributes_.set("axis", std::int64_t{-2});
            return !given(2) || move_integer(2, "axis");
        }
        if (before(16, "RoiAlign"))
            return take_word("coordinate_transformation_mode", "output_half_pixel");
        if (before(10, "Slice") && given(4)) {
            const Tensor steps = take(4);
            return is_index(steps) && all_ones(steps.to_ints());
        }
        if (before(14, "Reshape") && is_index(constant(1)) && std::ranges::count(constant(1).to_ints(), 0) == 0)
            attributes_.erase("allowzero");
        if (before(12, "Dropout"))
            return dropout();
        if (before(19, "Pad"))
            return pad();
        if (before(18, "Split"))
            return split();
        if (before(19, "Resize"))
            return resize();
        return !before(20, "GridSample") || grid_sample();
    }

    [[nodiscard]] bool says(std::string_view name, std::string_view word) const {
        const auto* text = std::get_if<std::string>(attributes_.find(name));
        return text != nullptr && *text == word;
    }

    /// A choice that came later. The checker and runtimes take it all the same, so a model that has it is saved so.
    bool lacks_choice(std::string_view name, std::string_view word) { return assume(!says(name, word)); }

    bool take_word(std::string_view name, std::string_view word) {
        const bool same = says(name, word);
        attributes_.erase(name);
        return same;
    }

    bool broadcast() {
        const bool is_gemm = node_.op.is("Gemm");
        if (!is_gemm && facts(0).shape == facts(1).shape)
            return true;
        attributes_.set("broadcast", std::int64_t{1});
        return is_gemm || assume(is_suffix(facts(0).shape, facts(1).shape));
    }

    bool softmax() {
        const bool proved = flattens_nothing(facts(0).shape, attributes_.get_int("axis", -1));
        return proved || (!facts(0).shape.has_rank() && assume(false)); // inference in a loop may forget a rank
    }

    bool clip() {
        if ((facts(0).dtype == DType::f64 && !(given(1) && given(2))) || !move_scalar(1, "min") ||
            !move_scalar(2, "max"))
            return false;
        constexpr float largest = std::numeric_limits<float>::max();
        const float high = attributes_.get_float("max", largest);
        if (attributes_.get_float("min", -largest) > high) // the upper bound wins, but runtimes refuse to be told so
            attributes_.set("min", high);
        return assume(attributes_.get_float("min", -largest) <= high);
    }

    bool dropout() {
        if (given(2))
            if (const Tensor training = take(2); !training || training.size() != 1 || training.int_at(0) != 0)
                return false;
        move_scalar(1, "ratio"); // it has no effect outside training
        attributes_.erase("seed");
        return node_.outputs.size() == 1 || !graph_[node_.outputs[1]].is_used();
    }

    bool pad() {
        if (opset_ < 18 && given(3)) {
            const Tensor axes = take(3);
            const Tensor some = constant(1);
            const auto rank = static_cast<std::int64_t>(facts(0).shape.rank());
            if (!is_index(axes) || !is_index(some) || some.size() != 2 * axes.size() || rank == 0)
                return false;
            ir::Ints pads(2 * rank);
            for (std::size_t i = 0; i < axes.size(); ++i) {
                const std::int64_t axis = axes.int_at(i) + (axes.int_at(i) < 0 ? rank : 0);
                if (axis < 0 || axis >= rank)
                    return false;
                pads[axis] = some.int_at(i);
                pads[axis + rank] = some.int_at(i + axes.size());
            }
            set_input(1, Tensor::list(pads));
        }
        return lacks_choice("mode", "wrap") && (opset_ >= 11 || move_scalar(2, "value"));
    }

    bool split() {
        attributes_.erase("num_outputs");
        if (given(1))
            return true;
        const ir::Shape& shape = facts(0).shape;
        if (has_references(attributes_) || shape.rank() == 0)
            return assume(false);
        const auto rank = static_cast<std::int64_t>(shape.rank());
        const auto count = static_cast<std::int64_t>(node_.outputs.size());
        const ir::Dim& whole = shape[(attributes_.get_int("axis", 0) % rank + rank) % rank];
        if (!whole.is_known())
            return assume(exact_div(whole, count).has_value());
        if (whole.value() % count == 0)
            return true;
        ir::Ints sizes(count, whole.value() / count + 1); // the old form takes only equal pieces
        sizes.back() = whole.value() - sizes[0] * (count - 1);
        set_input(1, Tensor::list(sizes));
        return sizes.back() >= 0;
    }

    bool resize() {
        if (opset_ >= 11) {
            for (std::size_t i = 1; opset_ < 13 && i <= 2; ++i)
                if (!given(i))
                    set_input(i, Tensor::zeros(DType::f32, {0}));
            return lacks_choice("coordinate_transformation_mode", "half_pixel_symmetric");
        }
        const bool nearest = attributes_.get_string("mode", "nearest") == "nearest";
        const bool floors = take_word("nearest_mode", "floor");
        if (!take_word("coordinate_transformation_mode", "asymmetric") || !given(2) || given(3) ||
            !(nearest ? floors : says("mode", "linear")))
            return false;
        inputs_.erase(inputs_.begin() + 1);
        assume(only_enlarges(constant(1)) || (opset_ == 10 && !nearest));
        if (opset_ >= 9)
            return true;
        const Tensor scales = take(1);
        if (!scales || scales.dtype() != DType::f32)
            return false;
        attributes_.set("scales", ir::Floats(scales.data<float>().begin(), scales.data<float>().end()));
        return true;
    }

    bool grid_sample() {
        if (const std::string mode = attributes_.get_string("mode", ""); mode != "nearest")
            attributes_.set("mode", "bi" + mode);
        return assume(facts(0).shape.rank() == 4);
    }

    /// Negative axes and indices came with opset 11.
    void count_axes_from_front() {
        const ir::Op op = node_.op;
        const auto from_front = [&](ir::Ints axes) {
            const bool of_output = op.is("Unsqueeze") || op.is("OneHot");
            const ir::Shape& shape = of_output ? graph_[node_.outputs[0]].facts.shape : facts(0).shape;
            for (std::int64_t& axis : axes)
                axis += axis < 0 ? static_cast<std::int64_t>(shape.rank()) : 0;
            assume(!has_negative(axes));
            return axes;
        };
        if (attributes_.has("axis"))
            attributes_.set("axis", from_front({attributes_.get_int("axis", 0)})[0]);
        if (attributes_.has("axes"))
            attributes_.set("axes", from_front(attributes_.get_ints("axes")));
        if (const Tensor axes = constant(3); op.is("Slice") && is_index(axes) && has_negative(axes.to_ints()))
            set_input(3, Tensor::from_ints(axes.dtype(), axes.shape(), from_front(axes.to_ints())));
        if (op.is("Scan"))
            assume(!has_negative(attributes_.get_ints("scan_input_axes")) &&
                   !has_negative(attributes_.get_ints("scan_output_axes")));
        if (op.is("Gather") || op.is("ScatterElements") || op.is("OneHot"))
            if (const Tensor indices = constant(op.is("OneHot") ? 0 : 1); is_index(indices))
                assume(!has_negative(indices.to_ints()));
    }

    bool drop_new_attributes(const schema::Schema& old, const schema::Schema& newest) {
        for (const schema::AttributeSchema& now : newest.attributes) {
            const ir::Attribute* value = attributes_.find(now.name);
            if (value == nullptr || old.attribute(now.name) != nullptr)
                continue;
            const auto* list = std::get_if<ir::Ints>(value);
            if (now.fallback != *value && !(now.name == "dilations" && list != nullptr && all_ones(*list)))
                return false;
            attributes_.erase(now.name);
        }
        return true;
    }

    [[nodiscard]] bool fits(const schema::Schema& old) const {
        return inputs_.size() >= old.min_inputs && inputs_.size() <= old.max_inputs &&
               node_.outputs.size() <= old.max_outputs;
    }

    const ir::Graph& graph_;
    const ir::Node& node_;
    std::int64_t opset_;
    OldForm form_;
    std::vector<Operand>& inputs_ = form_.inputs;
    ir::Attributes& attributes_ = form_.attributes;
};

} // namespace

bool needs_lowering(const ir::Node& node, std::int64_t opset) {
    const schema::Schema* newest = node.legacy || node.callee ? nullptr : schema::find(node.op);
    return newest != nullptr && newest->since > opset;
}

std::optional<OldForm> lower(const ir::Graph& graph, ir::NodeId node, std::int64_t opset) {
    return Lowerer(graph, node, opset).run();
}

} // namespace reweave::io
