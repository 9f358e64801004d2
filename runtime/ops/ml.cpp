#include "ops/ml.hpp"

#include "io/strings.hpp"
#include "ops/ml_definition.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace reweave::ops {
namespace {

const Definition* find_ml(ir::Op op) {
    if (op.domain() != ml_domain)
        return nullptr;
    static const Family all = [] {
        Family found;
        for (const auto family : {ml_feature_operators, ml_margin_operators, ml_tree_operators})
            std::ranges::move(family(), std::back_inserter(found));
        return found;
    }();
    const auto at = std::ranges::find(all, op.name(), &Definition::name);
    return at != all.end() ? &*at : nullptr;
}

void infer_site(const Site& site, const Definition& definition) {
    require(!site.inputs.empty() && std::ranges::count(site.inputs, nullptr) == 0, "an input is left out");
    require(!site.outputs.empty(), "it has no output");
    for (std::size_t slot = 0; slot < site.outputs.size(); ++slot)
        site.outputs[slot] = Facts::tensor(DType::f32, Shape::unranked(mix(site.key(), slot)));
    definition.infer(site);
}

/// Winitzki's approximation, which is what ONNX's evaluator and ONNX Runtime compute.
double inverse_erf(double x) {
    constexpr double a = 0.147;
    const double log = std::log((1 - x) * (1 + x));
    const double middle = 2 / (std::numbers::pi * a) + log / 2;
    return std::copysign(std::sqrt(std::sqrt(middle * middle - log / a) - middle), x);
}

} // namespace

Dim row_count(const Site& site) {
    const Shape& shape = site.shape(0);
    require(!shape.has_rank() || shape.rank() == 1 || shape.rank() == 2, "its input must be a row or a matrix");
    return !shape.has_rank() ? site.unknown(0) : shape.rank() == 1 ? Dim(1) : shape[0];
}

Examples::Examples(const Call& call)
    : rows(call[0].rank() < 2 ? 1 : call[0].shape()[0]), width(count(call[0].shape(), call[0].rank() < 2 ? 0 : 1)) {
    require(is_plain(call.dtype(0)), "its input must hold numbers");
    data = reals(call[0]);
}

Reals numbers_of(const ir::Attributes& attributes, std::string_view name) {
    for (const ir::Attribute* given : {attributes.find(cat(name, "_as_tensor")), attributes.find(name)})
        if (const auto* tensor = std::get_if<Tensor>(given); tensor != nullptr && is_plain(tensor->dtype()))
            return reals(*tensor);
    const ir::Floats list = attributes.get_floats(name);
    return {list.begin(), list.end()};
}

ir::Strings words_of(const ir::Attributes& attributes, std::string_view name) {
    const auto* words = std::get_if<ir::Strings>(attributes.find(name));
    return words != nullptr ? *words : ir::Strings{};
}

Tensor class_labels(const ir::Attributes& attributes) {
    if (const ir::Strings words = words_of(attributes, "classlabels_strings"); !words.empty())
        return io::string_tensor({std::ssize(words)}, words);
    const Ints labels = attributes.get_ints("classlabels_ints", attributes.get_ints("classlabels_int64s"));
    require(!labels.empty(), "it has no class labels");
    return Tensor::list(labels);
}

void infer_classifier(const Site& site, std::int64_t scores) {
    site.outputs[0].dtype = class_labels(site.attributes).dtype();
    site.set(SymDims{row_count(site)});
    site.set(SymDims{row_count(site), scores}, 1);
}

void give_labels(const Call& call, const Ints& classes) {
    call.results[0] = compute("Gather", {class_labels(call.attributes), Tensor::list(classes)});
}

Transform transform_of(const Site& site) {
    return static_cast<Transform>(
        site.choice("post_transform", {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

void transform(std::span<double> scores, Transform how) {
    if (how == Transform::none || scores.empty())
        return;
    const double top = std::ranges::max(scores);
    double total = 0;
    for (double& x : scores) {
        if (how == Transform::logistic)
            x = 1 / (1 + std::exp(-x));
        else if (how == Transform::probit)
            x = std::numbers::sqrt2 * inverse_erf(2 * x - 1);
        else
            x = how == Transform::softmax_zero && std::abs(x) <= 1e-7 ? 0 : std::exp(x - top);
        total += x;
    }
    if (how == Transform::softmax || how == Transform::softmax_zero)
        for (double& x : scores)
            x /= total;
}

bool runs_as_ml(ir::Op op) {
    return find_ml(op) != nullptr;
}

void infer_ml(ir::Graph& graph, ir::NodeId id) {
    const ir::Node& node = graph[id];
    const Definition* definition = find_ml(node.op);
    if (definition == nullptr)
        return;
    std::vector<const Facts*> inputs;
    for (const ir::ValueId input : node.inputs())
        inputs.push_back(input ? &graph[input].facts : nullptr);
    std::vector<Facts> outputs(node.outputs.size());
    try {
        infer_site({node.op, node.attributes, inputs, outputs, shapes_only}, *definition);
    } catch (const TypeError&) { // the node only passes through; whoever runs it is the judge
        return;
    }
    for (std::size_t slot = 0; slot < outputs.size() && !node.op.name().ends_with("ZipMap"); ++slot) {
        outputs[slot].identity = graph.identity(node.outputs[slot]);
        graph[node.outputs[slot]].facts = std::move(outputs[slot]);
    }
}

std::vector<Tensor> evaluate_ml(ir::Op op, const ir::Attributes& attributes, std::span<const Tensor> inputs,
                                std::size_t outputs) {
    std::vector<Facts> facts(inputs.size() + outputs);
    std::vector<const Facts*> given(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i)
        if (inputs[i])
            given[i] = &(facts[i] = Facts::of(inputs[i]));
    std::vector<Tensor> results(outputs);
    const Call call{{op, attributes, given, std::span(facts).last(outputs), shapes_only}, results, {}};
    const Definition& definition = *find_ml(op);
    infer_site(call, definition);
    definition.evaluate(call);
    require(std::ranges::all_of(results, [](const Tensor& result) { return static_cast<bool>(result); }),
            "it has too many outputs");
    return results;
}

} // namespace reweave::ops
