#include "tools/edit/versions.hpp"

#include "ops/ml.hpp"
#include "optimize/tables.hpp"
#include "schema/registry.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <numeric>

namespace reweave::editing {
namespace {

/// The first `LabelEncoder` numbers a list of strings, either way round. Later ones have keys and values.
bool is_first_encoder(const ir::Node& node) {
    return node.op == ir::Op("LabelEncoder", ops::ml_domain) &&
           std::get_if<ir::Strings>(node.attributes.find("classes_strings")) != nullptr;
}

void upgrade_encoder(const ir::Graph& graph, ir::Node& node) {
    const auto classes = std::get<ir::Strings>(*node.attributes.find("classes_strings"));
    ir::Ints numbers(classes.size());
    std::iota(numbers.begin(), numbers.end(), 0);
    const bool reads_strings = graph[node.input(0)].facts.dtype == DType::string;
    node.attributes.erase("classes_strings");
    node.attributes.erase(reads_strings ? "default_string" : "default_int64");
    node.attributes.set(reads_strings ? "keys_strings" : "values_strings", classes);
    node.attributes.set(reads_strings ? "values_int64s" : "keys_int64s", numbers);
}

/// Only ONNX's own domains have schemas that tell whether two versions of an operator are the same.
bool carries_over(const ir::Graph& graph, const ir::Node& node, std::int64_t from, std::int64_t to, bool is_shared) {
    const onnx::OpSchema* old = schema::native(node.op, from);
    if (old != nullptr && old == schema::native(node.op, to))
        return true;
    if (!ops::runs_as_ml(node.op) || schema::native(node.op, to) == nullptr)
        return false;
    if (is_first_encoder(node))
        return !is_shared && node.input(0) && graph[node.input(0)].facts.dtype != DType::undefined;
    // Trees gained their `_as_tensor` attributes in version 3, and were withdrawn in 5. The encoder gained its own
    // in 4.
    const bool is_tree = node.op.name().starts_with("Tree");
    const bool has_tensors =
        std::ranges::any_of(node.attributes, [](const auto& entry) { return entry.name.ends_with("_tensor"); });
    return is_tree ? to < 5 && (to >= 3 || !has_tensors) : to >= (has_tensors ? 4 : 2);
}

/// A node that has no equal in the version; empty if there is none.
std::string obstacle(const ir::Model& model, const std::string& domain, std::int64_t to) {
    const std::int64_t from = model.opset(domain);
    std::string found;
    std::set<const ir::Function*> seen;
    std::vector<const ir::Graph*> pending{&model.graph};
    while (!pending.empty() && from != to) { // each function is listed once
        const ir::Graph& root = *pending.back();
        pending.pop_back();
        optimizing::for_each_node(root, [&](const ir::Graph& graph, ir::NodeId id) {
            const ir::Node& node = graph[id];
            if (node.callee && seen.insert(node.callee.get()).second)
                pending.push_back(&node.callee->body);
            if (found.empty() && !node.callee && node.op.domain() == domain &&
                !carries_over(graph, node, from, to, &root != &model.graph))
                found = describe(graph, id);
        });
    }
    return found;
}

} // namespace

void align_domain(ir::Model& a, ir::Model& b, const std::string& domain) {
    ir::Model& older = a.opset(domain) < b.opset(domain) ? a : b;
    ir::Model& newer = &older == &a ? b : a;
    const std::int64_t low = older.opset(domain);
    const std::int64_t high = newer.opset(domain);
    if (low == high)
        return;
    const std::string held = obstacle(older, domain, high);
    if (held.empty()) {
        optimizing::change_each_node(older.graph, [&](ir::Graph& graph, ir::NodeId id) {
            if (domain == ops::ml_domain && is_first_encoder(graph[id]))
                upgrade_encoder(graph, graph[id]);
        });
        older.set_opset(domain, high);
    } else if (obstacle(newer, domain, low).empty()) {
        newer.set_opset(domain, low);
    } else {
        fail("the models import versions ", low, " and ", high, " of ", quote(domain), ", and the ", held,
             " may differ between them");
    }
}

} // namespace reweave::editing
