#include "fusion/equations.hpp"

#include <algorithm>
#include <set>

namespace reweave::fusion {
namespace {

std::set<std::size_t, std::greater<>> symbols_in(const Size& size) {
    std::set<std::size_t, std::greater<>> numbers;
    ir::for_symbols(size, [&](const std::string& name) { numbers.insert(Symbols::number(name)); });
    return numbers;
}

} // namespace

bool Equations::solve(const Size& a, const Size& b) {
    Size difference = resolve(a) - resolve(b);
    if (difference.is_known() || !ir::is_computable(difference))
        return difference == 0;
    difference = *exact_div(difference, ir::common_factor(difference));
    for (const std::size_t number : symbols_in(difference)) {
        const Symbols::Symbol& symbol = symbols_.all()[number];
        for (const Size& rest : {symbol.size - difference, symbol.size + difference}) {
            if (!symbols_in(rest).contains(number) && ir::is_at_most(0, rest) && symbols_.epoch(rest) <= symbol.epoch) {
                solutions_.emplace(number, rest);
                return true;
            }
        }
    }
    return false;
}

Size Equations::resolve(const Size& size) const {
    bool is_solved = false;
    ir::for_symbols(size, [&](const std::string& name) { is_solved |= solutions_.contains(Symbols::number(name)); });
    if (!is_solved)
        return size;
    return substitute(size, [&](std::string_view name) -> std::optional<Size> {
        const auto found = solutions_.find(Symbols::number(name));
        return found == solutions_.end() ? std::nullopt : std::optional(resolve(found->second));
    });
}

void Equations::resolve(ir::Facts& facts) const {
    const auto all = [&](Sizes sizes) {
        for (Size& size : sizes)
            size = resolve(size);
        return sizes;
    };
    if (facts.shape.has_rank() && !facts.shape.is_static())
        facts.shape = all(facts.shape.dims());
    if (facts.elements && !are_known(*facts.elements))
        facts.elements = std::make_shared<const Sizes>(all(*facts.elements));
}

} // namespace reweave::fusion
