#include "compiler/verify/parameters.hpp"

#include "ops/evaluate.hpp"

#include <reweave/error.hpp>

#include <algorithm>

namespace reweave::verify {
namespace {

using Base = core::Type::Base;

/// By value id; unset where the graph does not get that far.
std::vector<Tensor> observe(const ir::Graph& graph, std::span<const Tensor> feeds) {
    std::vector<Tensor> seen(graph.value_limit());
    for (std::uint32_t index = 0; index < seen.size(); ++index)
        seen[index] = graph[ir::ValueId{index}].facts.constant;
    for (std::size_t i = 0; i < feeds.size(); ++i)
        seen[graph.inputs()[i].index] = feeds[i];
    try {
        ops::evaluate(graph, feeds, [&](ir::ValueId id, const ops::Datum& datum) { seen[id.index] = datum.tensor; });
    } catch (const Error&) { // the trial will meet the same failure, and report it
        return seen;
    }
    return seen;
}

Term named(const std::string& name, Term term) {
    return Term::list({Term::string(name), std::move(term)});
}

Term record(const Tensor& tensor, const Hints& hints, Choices& choices) {
    const std::vector<double> values =
        tensor && is_plain(tensor.dtype()) && tensor.size() > 0 ? tensor.to_doubles() : std::vector{-1.0, 1.0};
    Term::List fields{named("min", Term::real(std::ranges::min(values))),
                      named("max", Term::real(std::ranges::max(values)))};
    for (const std::string& word : hints.words)
        if (word != "min" && word != "max")
            fields.push_back(named(word, make_term({choices.pick({Base::integer, Base::real})}, hints, choices)));
    return Term::table(std::move(fields));
}

/// How the rule reads an entry is not declared, so each form gets its turn.
Term table(const Term& given, const ir::Graph& graph, std::span<const Tensor> feeds, const Hints& hints,
           Choices& choices) {
    const std::vector<Tensor> seen = observe(graph, feeds);
    const core::Type form = choices.pick<core::Type>(
        {{Base::table}, {Base::table}, {Base::table}, {Base::real}, {Base::integer}, {Base::boolean}, {Base::real, 1}});
    std::map<std::string, Tensor> keys;
    for (const std::string& word : hints.words)
        keys[word] = {};
    for (std::uint32_t index = 0; index < seen.size(); ++index)
        keys[graph[ir::ValueId{index}].name] = seen[index];
    Term::List entries;
    for (const auto& [key, tensor] : keys) {
        const Term* own = given.is(Term::Kind::table) ? given.find(key) : nullptr;
        entries.push_back(named(key, own != nullptr             ? *own
                                     : form.base == Base::table ? record(tensor, hints, choices)
                                                                : make_term(form, hints, choices)));
    }
    return Term::table(std::move(entries));
}

} // namespace

Term make_term(core::Type type, const Hints& hints, Choices& choices) {
    if (type.lists > 0) {
        Term::List items(choices.between(1, 3));
        for (Term& item : items)
            item = make_term({type.base, type.lists - 1}, hints, choices);
        return Term::list(std::move(items));
    }
    switch (type.base) {
    case Base::boolean: return Term::boolean(choices.one_in(2));
    case Base::integer: return Term::integer(choices.pick({1, 2, 0, 3, 4, 8}));
    case Base::real: return Term::real(choices.pick({2.0, 0.5, 1.0, 0.1, 6.0}));
    case Base::dtype: return Term::dtype(choices.pick({DType::f32, DType::f16, DType::f64, DType::i32, DType::i8}));
    default: return Term::string(hints.words.empty() || choices.one_in(2) ? "x0" : choices.pick(hints.words));
    }
}

Term::List make_parameters(const core::Program& program, const Hints& hints, const ir::Graph& graph,
                           std::span<const Tensor> feeds, Choices& choices) {
    const Choices::Place place(choices, hash_text("parameters"));
    Term::List values;
    for (const core::Parameter& parameter : program.parameters) {
        if (parameter.type.base == Base::table)
            values.push_back(hints.reads_table ? table(parameter.fallback, graph, feeds, hints, choices)
                                               : Term::table({}));
        else if (parameter.fallback.is(Term::Kind::absent))
            values.push_back(make_term(parameter.type, hints, choices));
        else
            values.push_back(parameter.fallback);
    }
    return values;
}

} // namespace reweave::verify
