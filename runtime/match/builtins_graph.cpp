#include "graph/float_format.hpp"
#include "match/attributes.hpp"
#include "match/builtins.hpp"
#include "match/refusal.hpp"
#include "match/replacement.hpp"
#include "ops/infer.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <ranges>
#include <unordered_set>

namespace reweave::matching {
namespace {

using core::Fn;
using ir::ValueId;
using Kind = Term::Kind;

ValueId id_of(const Term& term) {
    return {term.as_value()};
}

Term dim_list(std::span<const ir::Dim> dims) {
    Term::List items(dims.size());
    std::ranges::transform(dims, items.begin(), Term::dim);
    return Term::list(std::move(items));
}

const ir::Shape& ranked_shape(const ir::Value& value) {
    if (value.facts.kind != ir::Facts::Kind::tensor || !value.facts.shape.has_rank())
        fail<Refusal>("the rank of ", quote(value.name), " is unknown");
    return value.facts.shape;
}

DType known_dtype(const ir::Value& value) {
    if (value.facts.dtype == DType::undefined)
        fail<Refusal>("the element type of ", quote(value.name), " is unknown");
    return value.facts.dtype;
}

ir::NodeId node_of(const Site& site, const Term& term) {
    const ir::Value& value = site.value(term);
    if (!value.producer || site.graph[value.producer].legacy)
        fail<Refusal>(quote(value.name), " is not made by a node that rules can read");
    return value.producer;
}

/// The numbers in a constant, or the symbolic ones in a value that is computed from shapes.
Term elements(const ir::Value& value) {
    const Tensor& tensor = value.facts.constant;
    if (!tensor && value.facts.elements)
        return dim_list(*value.facts.elements);
    if (!tensor || !is_plain(tensor.dtype()) || tensor.size() > max_list)
        fail<Refusal>("the elements of ", quote(value.name), " are unknown");
    Term::List items(tensor.size());
    for (std::size_t i = 0; i < items.size(); ++i)
        items[i] = element_term(tensor, i);
    return Term::list(std::move(items));
}

Term ints(const ir::Value& value) {
    if (is_float(value.facts.dtype))
        fail<Refusal>(quote(value.name), " does not hold integers");
    return elements(value);
}

Term only_element(const ir::Value& value) {
    if (ir::product(ranked_shape(value).dims()) != 1)
        fail<Refusal>(quote(value.name), " is not a scalar");
    return elements(value).as_list().at(0);
}

/// The bits of precision of a float type; the magnitude bits of any other.
int precision(DType type) {
    if (is_float(type))
        return float_format(type).precision;
    return type == DType::boolean ? 1 : static_cast<int>(size_of(type)) * 8 - (is_signed(type) ? 1 : 0);
}

bool near(const Site& site, const Term& term, double wanted) {
    double tolerance = 1e-5;
    const auto close = [&](double actual) {
        return actual == wanted || (std::isfinite(wanted) && std::abs(actual - wanted) <= tolerance * std::abs(wanted));
    };
    if (!term.is(Kind::value))
        return close(term.as_real());
    const Tensor& tensor = site.value(term).facts.constant;
    if (!tensor || !is_plain(tensor.dtype()))
        fail<Refusal>(quote(site.value(term).name), " is not a constant");
    if (is_float(tensor.dtype()))
        tolerance = std::max(tolerance, float_format(tensor.dtype()).epsilon());
    for (std::size_t i = 0; i < tensor.size(); ++i)
        if (!close(tensor.double_at(i)))
            return false;
    return tensor.size() > 0;
}

bool lossless(const ir::Graph& graph, ValueId value, DType to) {
    const DType from = known_dtype(graph[value]);
    if (from == to || !is_plain(from) || !is_plain(to))
        return from == to;
    const bool wider = is_float(from)
                           ? is_float(to) && size_of(to) > size_of(from)
                           : precision(to) >= precision(from) && (!is_signed(from) || is_signed(to) || is_float(to));
    if (wider)
        return true;
    const ops::Range range = ops::value_range(graph, value);
    if (!range.integral || (range.may_be_nan && !is_float(to)))
        return false;
    // Bounds are doubles, which are exact only this far.
    const double limit = std::ldexp(1.0, std::min(precision(to), 52));
    return range.max <= (is_float(to) ? limit : limit - 1) && range.min >= (is_signed(to) || is_float(to) ? -limit : 0);
}

/// Walks down from `top`: all that it reaches must end in `root`. O(the region).
bool sealed(Site& site, ValueId root, ValueId top) {
    const ir::Graph& graph = site.graph;
    const ir::NodeId last = graph[root].producer;
    if (root == top || !last)
        return root == top;
    std::vector<ValueId> pending{top};
    std::unordered_set<std::uint32_t> seen{last.index};
    const auto is_read = [&](ValueId value) {
        return graph[value].is_output() ||
               std::ranges::any_of(graph[value].uses, [&](ir::Use use) { return !site.is_new(use.node); });
    };
    while (!pending.empty()) {
        const ir::Value& value = graph[pending.back()];
        pending.pop_back();
        site.work().spend(Work::item * std::ssize(value.uses));
        if (value.is_output())
            return false;
        for (const ir::Use use : std::views::reverse(value.uses)) { // a late reader ends it soonest
            if (site.is_new(use.node) || !seen.insert(use.node.index).second)
                continue;
            const ir::Node& user = graph[use.node];
            if (user.position > graph[last].position || std::ranges::none_of(user.outputs, is_read))
                return false;
            pending.insert(pending.end(), user.outputs.begin(), user.outputs.end());
        }
    }
    return is_read(top);
}

Term use_count(const Site& site, const ir::Value& value) {
    if (site.is_new(value.producer)) // as inside a copied body
        return Term::integer(std::ssize(value.uses));
    // The attempt's own uses are the last in the list.
    const auto last_old =
        std::find_if(value.uses.rbegin(), value.uses.rend(), [&](ir::Use use) { return !site.is_new(use.node); });
    return Term::integer(value.uses.rend() - last_old + value.output_count);
}

/// In graph order, each once.
Term first_outputs(const ir::Graph& graph, std::vector<ir::NodeId> nodes) {
    std::ranges::sort(nodes, {}, [&](ir::NodeId id) { return std::pair(graph[id].position, id); });
    nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
    Term::List items;
    for (const ir::NodeId id : nodes)
        if (!graph[id].outputs.empty())
            items.push_back(Term::value(graph[id].outputs[0].index));
    return Term::list(std::move(items));
}

Term users(Site& site, const ir::Value& value) {
    site.has_looked_down = true;
    site.work().spend(std::ssize(value.uses));
    std::vector<ir::NodeId> readers;
    for (const ir::Use use : value.uses)
        if (!site.is_new(use.node) || site.is_new(value.producer))
            readers.push_back(use.node);
    return first_outputs(site.graph, std::move(readers));
}

Term matched_nodes(Site& site, ValueId value) {
    const std::vector<ir::NodeId> matched = site.matched();
    site.work().spend(std::ssize(matched));
    const bool is_region =
        site.extent == core::Extent::region && std::ranges::binary_search(matched, site.graph[value].producer);
    return first_outputs(site.graph, is_region ? matched : cone(site.graph, {&value, 1}, matched));
}

/// A value of which only the type is known. An absent dimension may be anything.
Term typed(Site& site, DType type, const Term::List& sizes) {
    const ValueId value = site.graph[site.graph.add_node(body_input(), {})].outputs[0];
    std::vector<ir::Dim> dims;
    for (const Term& size : sizes) {
        dims.push_back(size.is(Kind::absent) ? ir::Dim::unknown(mix(site.graph.identity(value), dims.size()))
                                             : size.as_dim());
        if (dims.back().is_known() && dims.back().value() < 0)
            fail<Refusal>("a dimension cannot be ", size);
    }
    site.graph[value].facts.dtype = type;
    site.graph[value].facts.shape = std::move(dims);
    return Term::value(value.index);
}

const std::string& key_of(const Site& site, const Term& key) {
    if (key.is(Kind::value) && site.setting.in_function)
        fail<Misplaced>("a table does not know the values inside a function");
    return key.is(Kind::value) ? site.value(key).name : key.as_string();
}

Term entry(Site& site, const Term& table, std::string_view key) {
    const Term* found = table.find(key);
    if (found == nullptr)
        fail<Refusal>("the table has no entry ", quote(key));
    return found->is(Kind::stored) ? Term::value(site.graph.add_constant(found->as_stored()).index) : *found;
}

Term bound(Site& site, const Term& term, Fn fn) {
    if (term.is(Kind::table))
        return entry(site, term, fn == Fn::lowest ? "min" : "max");
    const ops::Range range = ops::value_range(site.graph, id_of(term));
    return Term::real(fn == Fn::lowest ? range.min : range.max);
}

Term output_list(Site& site, const Term& term, std::int64_t wanted = -1) {
    Term::List items;
    for (const ValueId output : outputs_of(site, term, wanted < 0 ? 0 : static_cast<std::size_t>(wanted) + 1))
        items.push_back(Term::value(output.index));
    return Term::list(std::move(items));
}

/// Where the pattern gives the attribute, that is what it reads as.
Term attribute_field(const Site& site, ir::NodeId node, const std::string& name) {
    for (const Spelling& spelling : site.spellings(node))
        if (spelling.name == name && !spelling.term.is(Kind::absent))
            return spelling.term;
    return read_attribute(site.graph, site.setting.rules->program, node, name);
}

void pay_for_scan(Site& site, const Term& term) {
    const Tensor constant = term.is(Kind::value) ? site.value(term).facts.constant : Tensor();
    site.work().spend(constant ? static_cast<std::int64_t>(constant.size()) / Work::elements_per_step : Work::node / 4);
}

Term arithmetic(Site& site, Fn fn, std::span<const Term> operands) {
    if (std::ranges::none_of(operands, [](const Term& term) { return term.is(Kind::value); }))
        return apply_to_data(fn, operands);
    static const std::array ops{Scope::op("Add"), Scope::op("Sub"), Scope::op("Mul"), Scope::op("Div"),
                                Scope::op("Neg")};
    constexpr std::array fns{Fn::add, Fn::subtract, Fn::multiply, Fn::divide, Fn::negate};
    detail::NewNode node{ops.at(static_cast<std::size_t>(std::ranges::find(fns, fn) - fns.begin()))};
    node.inputs.reserve(operands.size());
    for (const Term& operand : operands)
        node.inputs.push_back({operand});
    return make_node(site, node);
}

} // namespace

Term apply_builtin(Site& site, Fn fn, std::span<const Term> x) {
    if (fn == Fn::near || fn == Fn::lowest || fn == Fn::highest || fn == Fn::lossless)
        pay_for_scan(site, x[0]);
    switch (fn) {
    case Fn::add:
    case Fn::subtract:
    case Fn::multiply:
    case Fn::divide:
    case Fn::negate: return arithmetic(site, fn, x);
    case Fn::index: return x[0].is(Kind::table) ? entry(site, x[0], key_of(site, x[1])) : apply_to_data(fn, x);
    case Fn::has: return Term::boolean(x[0].find(key_of(site, x[1])) != nullptr);
    case Fn::output: return apply_to_data(Fn::index, Term::List{output_list(site, x[0], x[1].as_int()), x[1]});
    case Fn::outputs: return output_list(site, x[0]);
    case Fn::rebuild: return rebuild(site, id_of(x[0]), id_of(x[1]), id_of(x[2]));
    case Fn::field:
        if (x[0].is(Kind::table))
            return entry(site, x[0], x[1].as_string());
        return attribute_field(site, node_of(site, x[0]), x[1].as_string());
    case Fn::dtype: return Term::dtype(known_dtype(site.value(x[0])));
    case Fn::rank: return Term::integer(static_cast<std::int64_t>(ranked_shape(site.value(x[0])).rank()));
    case Fn::shape: return dim_list(ranked_shape(site.value(x[0])).dims());
    case Fn::uses: return use_count(site, site.value(x[0]));
    case Fn::name: return Term::string(site.value(x[0]).name);
    case Fn::is_output: return Term::boolean(site.value(x[0]).is_output());
    case Fn::lowest:
    case Fn::highest: return bound(site, x[0], fn);
    case Fn::op: return Term::op(declared_op(site.setting.rules->program, site.graph[node_of(site, x[0])]));
    case Fn::value: return only_element(site.value(x[0]));
    case Fn::ints: return ints(site.value(x[0]));
    case Fn::floats: return elements(site.value(x[0]));
    case Fn::axes: return apply_to_data(fn, Term::List{x[0].is(Kind::value) ? ints(site.value(x[0])) : x[0], x[1]});
    case Fn::near: return Term::boolean(near(site, x[0], x[1].as_real()));
    case Fn::lossless: return Term::boolean(lossless(site.graph, id_of(x[0]), x[1].as_dtype()));
    case Fn::sealed: return Term::boolean(sealed(site, id_of(x[0]), id_of(x[1])));
    case Fn::is_const: return Term::boolean(x[0].is(Kind::value) && site.value(x[0]).facts.constant);
    case Fn::constant: return Term::value(site.graph.add_constant(term_tensor(x[1], x[0].as_dtype())).index);
    case Fn::opset: return Term::integer(site.setting.opset);
    case Fn::outline:
        return outline(site, ir::Op(x[1].as_string(), x[0].as_string()), x.size() > 2 && x[2].as_string() == "inside");
    case Fn::users: return users(site, site.value(x[0]));
    case Fn::nodes: return x[0].is(Kind::graph) ? body_nodes(site, x[0]) : matched_nodes(site, id_of(x[0]));
    case Fn::inline_body: return inline_body(site, x[0], x[1].as_list());
    case Fn::typed: return typed(site, x[0].as_dtype(), x[1].as_list());
    default: return apply_to_data(fn, x);
    }
}

} // namespace reweave::matching
