// What a source file from `reweave compile --emit cpp` builds on. Programs need not include this,
// and it may change in any release: generate again after an upgrade, as `reweave_add_rules` does.
#pragma once

#include <reweave/detail/items.hpp>
#include <reweave/detail/scope.hpp>
#include <reweave/rules.hpp>

#include <limits>
#include <utility>

namespace reweave::detail {

struct OpName {
    std::string_view name, domain;
};

struct ParameterTable {
    std::string_view name, type;
    Term fallback;
};

struct OpTable {
    OpName op;
    std::vector<const char*> inputs;
    std::vector<ParameterTable> attributes;
    Term (*body)(Scope&);
    std::uint32_t slot_count, like;
};

struct DefinitionTable {
    struct Variable {
        std::string_view name;
        bool optional, required, hidden;
    };
    struct Root {
        Rows (*match)(Matcher&, ValueIndex);
        std::uint32_t item;
        Arity arity;
        std::vector<Slot> collects;
    };

    std::string_view name;
    bool reported;
    std::vector<Variable> variables;
    std::uint32_t parameter_count, row_width;
    std::vector<Slot> preference, shared;
    std::vector<Root> roots;
    bool (*steps)(Scope&);
    Extent extent;
};

struct RuleTable {
    std::string_view name;
    Numerics level;
    bool once, own;
    std::uint32_t definition;
    std::vector<Part> (*results)(Scope&);
    bool copies;
    std::string_view phase;
};

/// Puts a rule set together from its tables.
class Assembler {
  public:
    Assembler(std::span<const Item> items, std::span<const ItemOperand> operands);

    void op_set(std::initializer_list<OpName> ops, std::initializer_list<const char*> classes);
    void parameter(const ParameterTable& table);
    void op(const OpTable& table);
    void definition(const DefinitionTable& table);
    void rule(const RuleTable& table);
    /// The `fn`s, the `extern op`s and the phases, which stay data. After every `op`.
    void declarations(std::string_view archive);
    /// An `extern fn` that one of those calls.
    void external(std::uint32_t index, Term (*call)(Scope&, std::span<const Term>));
    void laws(std::string_view archive);
    RuleSet finish();

  private:
    std::shared_ptr<matching::Compiled> compiled_;
};

Binding to_binding(const Scope& scope, const Term& term);
Term to_term(const Scope& scope, Value value);
Term to_term(const Scope& scope, const Tensor& constant);
inline Term to_term(const Scope& /*scope*/, bool value) {
    return Term::boolean(value);
}
inline Term to_term(const Scope& /*scope*/, std::int64_t value) {
    return Term::integer(value);
}
inline Term to_term(const Scope& /*scope*/, double value) {
    return Term::real(value);
}
inline Term to_term(const Scope& /*scope*/, const std::string& value) {
    return Term::string(value);
}
inline Term to_term(const Scope& /*scope*/, DType value) {
    return Term::dtype(value);
}
template <class T> Term to_term(const Scope& scope, const std::vector<T>& values) {
    Term::List items;
    items.reserve(values.size());
    for (const auto& value : values)
        items.push_back(to_term(scope, static_cast<T>(value)));
    return Term::list(std::move(items));
}

template <class Result, class... Parameters>
Term call_extern([[maybe_unused]] Scope& scope, Result (*function)(Parameters...),
                 [[maybe_unused]] std::span<const Term> terms) {
    return [&]<std::size_t... I>(std::index_sequence<I...>) {
        return to_term(scope, function(to_binding(scope, terms[I]).template as<std::decay_t<Parameters>>()...));
    }(std::index_sequence_for<Parameters...>());
}

template <class T>
std::vector<T> find_as(const Model& model, const RuleSet& rules, std::string_view name, const Options& options,
                       void (*fill)(const Match&, T&)) {
    std::vector<T> typed;
    for (const Match& match : find(model, rules, name, options))
        fill(match, typed.emplace_back());
    return typed;
}

template <class T>
Report rewrite_as(Model& model, const RuleSet& rules, std::string_view name,
                  const std::function<Value(const T&, Builder&)>& replace, const Options& options,
                  void (*fill)(const Match&, T&)) {
    const auto untyped = [&](const Match& match, Builder& builder) {
        T typed;
        fill(match, typed);
        return replace(typed, builder);
    };
    return rewrite(model, rules, name, untyped, options);
}

} // namespace reweave::detail
