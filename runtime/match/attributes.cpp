#include "match/attributes.hpp"

#include "match/refusal.hpp"
#include "ops/defaults.hpp"
#include "ops/meaning.hpp"
#include "schema/schema.hpp"

#include <algorithm>
#include <cmath>

namespace reweave::matching {
namespace {

using ir::AttributeKind;
using Kind = Term::Kind;

bool holds_dtype(ir::Op op, std::string_view name) {
    return op.domain().empty() && (name == "to" || name == "dtype" || name == "output_dtype");
}

const core::Parameter* declared(const core::Program& program, ir::Op op, std::string_view name) {
    if (const core::CustomOp* custom = find_custom(program, op))
        for (const core::Parameter& attribute : custom->attributes)
            if (attribute.name == name)
                return &attribute;
    return nullptr;
}

struct ToTerm {
    Term operator()(std::int64_t value) const { return Term::integer(value); }
    Term operator()(float value) const { return Term::single(value); }
    Term operator()(const std::string& value) const { return Term::string(value); }
    // What the language has no type for can still be compared with its like.
    Term operator()(const ir::AttributeReference& value) const { return Term::string(value.name); }
    Term operator()(const ir::OpaqueAttribute& value) const { return Term::string(value.bytes); }
    Term operator()(const Tensor& value) const {
        if (value.size() == 1 && is_plain(value.dtype()))
            return element_term(value, 0);
        return Term::string(ir::to_string(value) +
                            std::string(reinterpret_cast<const char*>(value.bytes().data()), value.bytes().size()));
    }
    template <class T> Term operator()(const std::vector<T>& values) const {
        Term::List items(values.size());
        std::ranges::transform(values, items.begin(), *this);
        return Term::list(std::move(items));
    }
};

AttributeKind kind_of(core::Type type) {
    switch (type.base) {
    case core::Type::Base::real: return type.lists == 0 ? AttributeKind::real : AttributeKind::floats;
    case core::Type::Base::string: return type.lists == 0 ? AttributeKind::string : AttributeKind::strings;
    case core::Type::Base::tensor: return AttributeKind::tensor;
    default: return type.lists == 0 ? AttributeKind::integer : AttributeKind::ints;
    }
}

std::int64_t int_attribute(const Term& term) {
    if (term.is(Kind::dtype))
        return static_cast<std::int64_t>(term.as_dtype());
    return term.is(Kind::boolean) ? static_cast<std::int64_t>(term.as_bool()) : term.as_int();
}

float float_attribute(const Term& term) {
    const auto narrow = static_cast<float>(term.as_real());
    if (std::isinf(narrow) != std::isinf(term.as_real()))
        fail<Refusal>(term, " does not fit a float attribute");
    return narrow;
}

template <class T, class Convert> std::vector<T> list_attribute(const Term& term, Convert convert) {
    std::vector<T> values;
    values.reserve(term.as_list().size());
    for (const Term& item : term.as_list())
        values.push_back(convert(item));
    return values;
}

Tensor tensor_attribute(const Site& site, const Term& term) {
    if (!term.is(Kind::value))
        return term_tensor(Term::list({term}), term.is(Kind::real)      ? DType::f32
                                               : term.is(Kind::boolean) ? DType::boolean
                                                                        : DType::i64);
    const Tensor& tensor = site.value(term).facts.constant;
    if (!tensor)
        fail<Refusal>("a tensor attribute must be constant");
    return tensor.rank() == 0 ? tensor.reshaped({1}) : tensor;
}

ir::Attribute plain_attribute(const Term& term, AttributeKind kind) {
    switch (kind) {
    case AttributeKind::integer: return int_attribute(term);
    case AttributeKind::real: return float_attribute(term);
    case AttributeKind::string: return term.as_string();
    case AttributeKind::ints: return list_attribute<std::int64_t>(term, int_attribute);
    case AttributeKind::floats: return list_attribute<float>(term, float_attribute);
    case AttributeKind::strings:
        return list_attribute<std::string>(term, [](const Term& item) { return item.as_string(); });
    default: fail<Refusal>("a rule cannot set an attribute of that kind");
    }
}

ir::Attribute to_attribute(const Site& site, const Term& term, AttributeKind kind) {
    return kind == AttributeKind::tensor ? tensor_attribute(site, term) : plain_attribute(term, kind);
}

const schema::AttributeSchema* standard_attribute(const ir::Node& node, std::string_view name) {
    const schema::Schema* form = node.callee ? nullptr : schema::find(node.op);
    return form != nullptr ? form->attribute(name) : nullptr;
}

bool is_dim(const Term& term) {
    return term.is(Kind::integer) || term.is(Kind::symbolic);
}

std::int64_t whole_number(const Term& term, DType type) {
    if (!term.is(Kind::real))
        return int_attribute(term);
    const double real = term.as_real();
    if (real != std::floor(real) || std::abs(real) >= 0x1p63)
        fail<Refusal>(term, " is no value of ", type);
    return static_cast<std::int64_t>(real);
}

} // namespace

const core::CustomOp* find_custom(const core::Program& program, ir::Op op) {
    const auto at = std::ranges::find(program.ops, op, &core::CustomOp::op);
    return at == program.ops.end() ? nullptr : &*at;
}

const core::CustomOp* find_foreign(const core::Program& program, ir::Op op) {
    const core::CustomOp* custom = find_custom(program, op);
    return custom != nullptr && custom->foreign ? custom : nullptr;
}

bool is_numbered(ir::Op op, ir::Op stem) {
    const std::string& name = op.name();
    const std::size_t digits = stem.name().size() + 1;
    return name.size() > digits && op.domain() == stem.domain() && name.starts_with(stem.name()) &&
           name[digits - 1] == '_' && name[digits] != '0' && std::string_view(name).substr(digits) != "1" &&
           name.find_first_not_of("0123456789", digits) == std::string::npos;
}

ir::Op declared_op(const core::Program& program, const ir::Node& node) {
    if (node.callee && find_custom(program, node.op) == nullptr)
        for (const core::CustomOp& custom : program.ops)
            if (is_numbered(node.op, custom.op))
                return custom.op;
    return node.op;
}

Term read_attribute(const ir::Graph& graph, const core::Program& program, ir::NodeId id, std::string_view name) {
    const ir::Node& node = graph[id];
    if (const auto body = std::ranges::find(node.bodies, name, &ir::Body::attribute); body != node.bodies.end())
        return Term::graph(id.index, static_cast<std::uint32_t>(body - node.bodies.begin()));
    const core::Parameter* custom = declared(program, declared_op(program, node), name);
    const std::optional<ir::Attribute> attribute = ops::effective_attribute(graph, id, name);
    if (!attribute)
        return custom != nullptr ? custom->fallback : Term();
    if (const auto* number = std::get_if<std::int64_t>(&*attribute)) {
        if (holds_dtype(node.op, name) || (custom != nullptr && custom->type.base == core::Type::Base::dtype))
            return Term::dtype(static_cast<DType>(*number));
        if (custom != nullptr && custom->type.base == core::Type::Base::boolean)
            return Term::boolean(*number != 0);
    }
    return std::visit(ToTerm{}, *attribute);
}

bool has_default(const ir::Graph& graph, const core::Program& program, ir::NodeId node, std::string_view name) {
    if (const core::Parameter* custom = declared(program, declared_op(program, graph[node]), name))
        return provably_equal(read_attribute(graph, program, node, name), custom->fallback).value_or(false);
    return ops::means_default(graph, node, name);
}

Fit fit_attribute(const ir::Graph& graph, const core::Program& program, ir::NodeId node, std::string_view name,
                  const Term& literal) {
    if (provably_equal(read_attribute(graph, program, node, name), literal) == true)
        return name == "pads" && graph[node].attributes.has("auto_pad") && ops::pads_tell_all(graph, node)
                   ? Fit::by_meaning
                   : Fit::as_written;
    const schema::AttributeSchema* known = standard_attribute(graph[node], name);
    if (known == nullptr || known->kind == AttributeKind::tensor)
        return Fit::none;
    try {
        return ops::attribute_means(graph, node, name, plain_attribute(literal, known->kind)) ? Fit::by_meaning
                                                                                              : Fit::none;
    } catch (const Refusal&) { // the members of a class may give one name different types
        return Fit::none;
    }
}

Fit fit_unnamed(const ir::Graph& graph, const core::Program& program, ir::NodeId node, std::string_view name,
                std::span<const std::string_view> named) {
    const auto is_named = [&](std::string_view wanted) { return std::ranges::find(named, wanted) != named.end(); };
    if (is_named(name))
        return Fit::as_written;
    if (!has_default(graph, program, node, name))
        return name == "auto_pad" && is_named("pads") && ops::pads_tell_all(graph, node) ? Fit::by_meaning : Fit::none;
    const schema::AttributeSchema* known = standard_attribute(graph[node], name);
    const bool is_respelt = known != nullptr && (known->fallback ? known->fallback != *graph[node].attributes.find(name)
                                                                 : name == "axes" || name == "end");
    return is_respelt ? Fit::by_meaning : Fit::as_written;
}

ir::Attributes copied_attributes(const Site& site, ir::NodeId node) {
    ir::Attributes attributes = site.graph[node].attributes;
    for (const Spelling& spelling : site.spellings(node)) {
        if (spelling.name == "auto_pad" || spelling.name == "pads") { // the two never stand together
            attributes.erase("auto_pad");
            attributes.erase("pads");
            const std::optional<ir::Attribute> pads = ops::effective_attribute(site.graph, node, "pads");
            if (pads && pads != ops::default_attribute(site.graph, node, "pads"))
                attributes.set("pads", *pads);
        }
        if (spelling.name != "pads")
            write_attribute(site, site.graph[node].op, spelling.name, spelling.term, attributes);
    }
    return attributes;
}

void write_attribute(const Site& site, ir::Op op, std::string_view name, const Term& term, ir::Attributes& attributes) {
    attributes.erase(name);
    if (term.is(Kind::absent))
        return;
    if (const core::Parameter* custom = declared(site.setting.rules->program, op, name)) {
        attributes.set(name, to_attribute(site, term, kind_of(custom->type)));
        return;
    }
    const schema::Schema* definition = schema::find(op);
    const schema::AttributeSchema* known = definition != nullptr ? definition->attribute(name) : nullptr;
    if (known == nullptr)
        fail<Refusal>(op, " has no attribute ", quote(name));
    ir::Attribute value = to_attribute(site, term, known->kind);
    if (known->fallback != value)
        attributes.set(name, std::move(value));
}

std::optional<bool> provably_equal(const Term& a, const Term& b) {
    if (is_dim(a) && is_dim(b))
        return ir::is_equal(a.as_dim(), b.as_dim());
    if (a.is(Kind::symbolic) || b.is(Kind::symbolic))
        return std::nullopt;
    if (a.is_number() && b.is_number()) {
        if (a.is(Kind::real) && b.is(Kind::real) && a.is_single() != b.is_single())
            return static_cast<float>(a.as_real()) == static_cast<float>(b.as_real()) &&
                   std::isinf(a.as_real()) == std::isinf(b.as_real());
        return a.as_real() == b.as_real();
    }
    if (a.is(Kind::absent) != b.is(Kind::absent))
        return std::nullopt;
    if (a.kind() != b.kind() && (a.is(Kind::integer) || b.is(Kind::integer))) {
        const Term& other = a.is(Kind::integer) ? b : a;
        return (other.is(Kind::dtype) || other.is(Kind::boolean)) && int_attribute(a) == int_attribute(b);
    }
    if (!a.is(Kind::list) || !b.is(Kind::list))
        return a == b;
    if (a.as_list().size() != b.as_list().size())
        return false;
    std::optional<bool> answer = true;
    for (std::size_t i = 0; i < a.as_list().size(); ++i) {
        const std::optional<bool> same = provably_equal(a.as_list()[i], b.as_list()[i]);
        if (same == false)
            return false;
        if (!same)
            answer.reset();
    }
    return answer;
}

const Tensor& constant_of(const ir::Graph& graph, const Term& term) {
    const ir::Value& value = graph[ir::ValueId{term.as_value()}];
    if (!value.facts.constant)
        fail<Refusal>(quote(value.name), " is not a constant");
    return value.facts.constant;
}

Term element_term(const Tensor& tensor, std::size_t index) {
    if (tensor.dtype() == DType::f32)
        return Term::single(tensor.data<float>()[index]);
    if (is_float(tensor.dtype()) || (tensor.dtype() == DType::u64 && tensor.int_at(index) < 0))
        return Term::real(tensor.double_at(index));
    return Term::integer(tensor.int_at(index));
}

Tensor term_tensor(const Term& term, DType type) {
    if (!is_plain(type))
        fail<Refusal>("a number cannot become a constant of type ", type);
    const std::span<const Term> items = term.is(Kind::list) ? std::span(term.as_list()) : std::span(&term, 1);
    Tensor::Dims shape(term.is(Kind::list) ? 1 : 0, static_cast<std::int64_t>(items.size()));
    std::vector<double> reals;
    std::vector<std::int64_t> integers;
    for (const Term& item : items) {
        if (is_float(type))
            reals.push_back(item.is(Kind::boolean) ? static_cast<double>(item.as_bool()) : item.as_real());
        else
            integers.push_back(whole_number(item, type));
    }
    Tensor tensor = is_float(type) ? Tensor::from_doubles(type, std::move(shape), reals)
                                   : Tensor::from_ints(type, std::move(shape), integers);
    for (std::size_t i = 0; i < items.size(); ++i) {
        const bool kept = is_float(type) ? std::isinf(tensor.double_at(i)) == std::isinf(reals[i])
                                         : tensor.int_at(i) == integers[i] && (integers[i] >= 0 || is_signed(type));
        if (!kept)
            fail<Refusal>(items[i], " is no value of ", type);
    }
    return tensor;
}

} // namespace reweave::matching
