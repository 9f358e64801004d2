#include "naive_attributes.hpp"

#include <algorithm>

namespace reweave::naive {
namespace {

using detail::Term;

Term pair_of(std::int64_t before, std::int64_t after) {
    return Term::list({Term::integer(before), Term::integer(after)});
}

/// Of a window along one axis, with a stride of 1.
Term padding(const ir::Node& node) {
    const std::int64_t total = node.attributes.get_ints("kernel_shape").at(0) - 1;
    const std::string mode = node.attributes.get_string("auto_pad", "NOTSET");
    const ir::Ints given = node.attributes.get_ints("pads", {0, 0});
    return mode == "SAME_UPPER"   ? pair_of(total / 2, total - total / 2)
           : mode == "SAME_LOWER" ? pair_of(total - total / 2, total / 2)
                                  : pair_of(given[0], given[1]);
}

/// Absent if there is none.
Term default_of(const ir::Node& node, const std::string& name) {
    return name == "alpha"      ? Term::real(0.01F)
           : name == "gain"     ? Term::real(1)
           : name == "axis"     ? Term::integer(node.op.is("Split") ? 0 : -1)
           : name == "pads"     ? pair_of(0, 0)
           : name == "auto_pad" ? Term::string("NOTSET")
                                : Term();
}

} // namespace

Term attribute_of(const ir::Graph& graph, const ir::Node& node, const std::string& name) {
    for (std::uint32_t body = 0; body < node.bodies.size(); ++body)
        if (node.bodies[body].attribute == name)
            return Term::graph(graph[node.outputs[0]].producer.index, body);
    if (name == "pads")
        return padding(node);
    if (!node.attributes.has(name))
        return default_of(node, name);
    if (name == "kernel_shape")
        return Term::list({Term::integer(node.attributes.get_ints(name).at(0))});
    return name == "alpha" || name == "gain"          ? Term::real(node.attributes.get_float(name, 0))
           : name == "auto_pad" || name == "equation" ? Term::string(node.attributes.get_string(name, ""))
                                                      : Term::integer(node.attributes.get_int(name, 0));
}

bool attribute_means(const ir::Graph& graph, const ir::Node& node, const std::string& name, const Term& literal) {
    const Term actual = attribute_of(graph, node, name);
    if (name == "axis") {
        const auto rank = std::ssize(graph[node.input(0)].facts.shape.dims());
        return actual == literal || std::abs(actual.as_int() - literal.as_int()) == rank;
    }
    if (name == "alpha")
        return actual.as_real() == static_cast<float>(literal.as_real());
    if (name == "auto_pad" && !literal.as_string().starts_with("SAME") && padding(node) == pair_of(0, 0))
        return true;
    return actual == literal;
}

bool others_are_default(const ir::Graph& graph, const ir::Node& node, const std::set<std::string>& named) {
    return std::all_of(node.attributes.begin(), node.attributes.end(), [&](const auto& entry) {
        const Term fallback = default_of(node, entry.name);
        return named.contains(entry.name) || (entry.name == "auto_pad" && named.contains("pads")) ||
               (fallback != Term() && attribute_means(graph, node, entry.name, fallback));
    });
}

} // namespace reweave::naive
