#include "graph/dim_table.hpp"

#include "graph/dim_form.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace reweave::ir {
namespace {

using Kind = DimAtom::Kind;

std::span<const DimTerm> symbolic_terms(const Dim& dim) {
    return dim.is_known() ? std::span<const DimTerm>() : dim.expression()->terms;
}

double approximate(const DimAtom& atom, const std::function<double(const std::string&)>& symbol) {
    if (atom.arguments.empty())
        return symbol(atom.name);
    const double a = approximate(atom.arguments[0], symbol), b = approximate(atom.arguments[1], symbol);
    if (atom.kind == Kind::quotient)
        return b == 0 ? a : std::floor(a / b);
    return atom.kind == Kind::min ? std::min(a, b) : std::max(a, b);
}

} // namespace

bool is_computable(const Dim& dim) {
    for (const DimTerm& term : symbolic_terms(dim))
        for (const auto& atom : term.factors)
            if (atom->kind == Kind::unknown || atom->kind == Kind::arbitrary || atom->kind == Kind::broadcast ||
                !std::ranges::all_of(atom->arguments, is_computable))
                return false;
    return true;
}

void for_symbols(const Dim& dim, const std::function<void(const std::string&)>& visit) {
    for (const DimTerm& term : symbolic_terms(dim)) {
        for (const auto& atom : term.factors) {
            if (atom->kind == Kind::symbol)
                visit(atom->name);
            for (const Dim& argument : atom->arguments)
                for_symbols(argument, visit);
        }
    }
}

std::size_t length_of(const Dim& dim) {
    return dim.is_known() ? 1 : dim.expression()->weight;
}

std::int64_t common_factor(const Dim& dim) {
    std::int64_t factor = dim.is_known() ? std::abs(dim.value()) : 0;
    for (const DimTerm& term : symbolic_terms(dim))
        factor = std::gcd(factor, term.coefficient);
    return factor;
}

double approximate(const Dim& dim, const std::function<double(const std::string&)>& symbol) {
    double sum = dim.is_known() ? static_cast<double>(dim.value()) : 0;
    for (const DimTerm& term : symbolic_terms(dim)) {
        auto part = static_cast<double>(term.coefficient);
        for (const auto& atom : term.factors)
            part *= approximate(*atom, symbol);
        sum += part;
    }
    return sum;
}

DimTable::Slot DimTable::reserve(std::size_t phase, std::int64_t value) {
    registers_.push_back(value);
    phases_.push_back(phase);
    return static_cast<Slot>(registers_.size() - 1);
}

DimTable::Slot DimTable::emit(Operation operation, Slot left, Slot right, std::size_t phase) {
    steps_.resize(std::max(steps_.size(), phase + 1));
    return steps_[phase].emplace_back(Step{operation, reserve(phase), left, right}).result;
}

DimTable::Slot DimTable::combine(Operation operation, Slot left, Slot right) {
    return emit(operation, left, right, std::max(phases_[left], phases_[right]));
}

DimTable::Slot DimTable::give(const Dim& symbol, std::size_t phase) {
    return slots_[symbol] = reserve(phase);
}

void DimTable::derive(const Dim& symbol, std::vector<Slot> arguments, Formula formula) {
    std::size_t phase = 0;
    for (const Slot argument : arguments)
        phase = std::max(phase, phases_[argument]);
    slots_[symbol] = emit(Operation::call, static_cast<Slot>(calls_.size()), 0, phase);
    calls_.push_back({std::move(arguments), std::move(formula)});
}

std::optional<DimTable::Slot> DimTable::add(const DimAtom& atom) {
    const bool is_symbol = atom.kind == Kind::symbol;
    if (!is_symbol && atom.kind != Kind::quotient && atom.kind != Kind::min && atom.kind != Kind::max)
        return std::nullopt;
    const Dim dim = is_symbol ? Dim::symbol(atom.name) : make_atom(atom.kind, atom.arguments);
    if (const auto found = slots_.find(dim); found != slots_.end())
        return found->second;
    const auto left = is_symbol ? std::nullopt : add(atom.arguments[0]);
    const auto right = left ? add(atom.arguments[1]) : std::nullopt;
    if (!right)
        return std::nullopt;
    const Operation operation = atom.kind == Kind::quotient ? Operation::divide
                                : atom.kind == Kind::min    ? Operation::min
                                                            : Operation::max;
    return slots_[dim] = combine(operation, *left, *right);
}

std::optional<DimTable::Slot> DimTable::add(const Dim& dim) {
    if (const auto found = slots_.find(dim); found != slots_.end())
        return found->second;
    if (dim.is_known())
        return slots_[dim] = reserve(0, dim.value());
    std::optional<Slot> sum;
    for (const DimTerm& term : dim.expression()->terms) {
        std::optional<Slot> part = term.coefficient != 1 || term.factors.empty() ? add(term.coefficient) : std::nullopt;
        for (const auto& atom : term.factors) {
            const std::optional<Slot> factor = add(*atom);
            if (!factor)
                return std::nullopt;
            part = part ? combine(Operation::multiply, *part, *factor) : *factor;
        }
        sum = sum ? combine(Operation::add, *sum, *part) : *part;
    }
    return slots_[dim] = *sum;
}

void DimTable::evaluate(std::size_t phase, std::span<std::int64_t> registers) const {
    if (phase >= steps_.size())
        return;
    std::vector<std::int64_t> arguments;
    for (const Step& step : steps_[phase]) {
        std::int64_t& result = registers[step.result];
        if (step.operation == Operation::call) {
            arguments.clear();
            for (const Slot argument : calls_[step.left].arguments)
                arguments.push_back(registers[argument]);
            result = calls_[step.left].formula(arguments);
            continue;
        }
        const std::int64_t a = registers[step.left], b = registers[step.right];
        bool overflows = false;
        if (step.operation == Operation::add)
            overflows = __builtin_add_overflow(a, b, &result);
        else if (step.operation == Operation::multiply)
            overflows = __builtin_mul_overflow(a, b, &result);
        else if (step.operation != Operation::divide)
            result = step.operation == Operation::min ? std::min(a, b) : std::max(a, b);
        else if (const Dim quotient = floor_div(a, b); quotient.is_known())
            result = quotient.value();
        else
            overflows = true;
        if (overflows)
            fail("a size overflows: the model needs more memory than there is");
    }
}

} // namespace reweave::ir
