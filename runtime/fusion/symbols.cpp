#include "fusion/symbols.hpp"

#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <charconv>

namespace reweave::fusion {
namespace {

constexpr double typical_length = 128;

std::uint64_t key_of(const Symbols::Guard& guard) {
    const std::uint64_t a = guard.left.hash(), b = guard.right.hash();
    return guard.at_most ? mix(mix(1, a), b) : mix(mix(2, std::min(a, b)), std::max(a, b));
}

} // namespace

Size Symbols::of_input(double typical) {
    return symbols_.emplace_back(Symbol{Size::symbol(cat('n', symbols_.size())), typical}).size;
}

Size Symbols::of_data() {
    Size size = of_input(typical_length);
    symbols_.back().epoch = symbols_.size();
    return size;
}

Size Symbols::derived(Sizes parameters, ir::DimTable::Formula formula) {
    Dims arguments;
    std::size_t latest = 0;
    for (const Size& parameter : parameters) {
        arguments.push_back(static_cast<Int>(std::clamp(typical(parameter), -0x1p40, 0x1p40)));
        latest = std::max(latest, epoch(parameter));
    }
    double usual = typical_length;
    try {
        usual = std::max(1.0, static_cast<double>(formula(arguments)));
    } catch (const Error&) { // NOLINT(bugprone-empty-catch): typical sizes need not be valid together
    }
    Size size = of_input(usual);
    symbols_.back() = {size, usual, latest, std::move(formula), std::move(parameters)};
    return size;
}

std::size_t Symbols::number(std::string_view name) {
    std::size_t number = 0;
    std::from_chars(name.data() + 1, name.data() + name.size(), number);
    return number;
}

double Symbols::typical(const Size& size) const {
    if (size.is_known())
        return static_cast<double>(size.value());
    return ir::approximate(
        size, [&](const std::string& name) { return name.empty() ? typical_length : symbols_[number(name)].typical; });
}

std::size_t Symbols::epoch(const Size& size) const {
    std::size_t latest = 0;
    ir::for_symbols(size, [&](const std::string& name) { latest = std::max(latest, symbols_[number(name)].epoch); });
    return latest;
}

bool Symbols::add(Guard guard) {
    if (guard.at_most ? ir::is_at_most(guard.left, guard.right) : guard.left == guard.right)
        return true;
    if (guarded_.contains(key_of(guard)))
        return true;
    if (guard.is_guess && ((guard.left.is_known() && guard.right.is_known()) ||
                           (cautious_ && epoch(guard.left) + epoch(guard.right) > 0)))
        return false;
    guarded_.insert(key_of(guard));
    guard.subject = subject;
    guards_.push_back(std::move(guard));
    return true;
}

void Symbols::guess_not_negative(const Size& symbol) {
    guards_.push_back({0, symbol, true, true, subject});
}

bool Symbols::has_guesses() const {
    return std::ranges::any_of(guards_, &Guard::is_guess);
}

void Symbols::keep_guards(std::size_t count) {
    for (; guards_.size() > count; guards_.pop_back())
        guarded_.erase(key_of(guards_.back()));
}

bool are_known(std::span<const Size> sizes) {
    return std::ranges::all_of(sizes, &Size::is_known);
}

Dims numbers_of(std::span<const Size> sizes) {
    Dims numbers;
    for (const Size& size : sizes) {
        if (!size.is_known())
            fail<TooGeneral>("the size ", size, " must be a number");
        numbers.push_back(size.value());
    }
    return numbers;
}

} // namespace reweave::fusion
