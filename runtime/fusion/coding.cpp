#include "fusion/coding.hpp"

#include <algorithm>
#include <array>
#include <utility>

namespace reweave::fusion {
namespace {

using Weight = std::int16_t;

/// 255 times this still fits 16 bits.
constexpr int safe_sum = 128;
constexpr Int longest_group = 8, widest_strip = 128;

/// `visit` takes the place of a row's first code, the row in the strip, and how many of its columns there are.
template <class Row, class Visit> void for_rows(const Coding& coding, const Strip& strip, Row* values, Visit visit) {
    const Dims &shape = coding.shape, &strides = coding.strides;
    const Int columns = std::min(strip.width, shape[3] - strip.first), depth = coding.blocks() * coding.block;
    const Int start = strip.matrix * strides[0] + strip.first * strides[3];
    for (Int tap = 0; tap < shape[1]; ++tap)
        for (Int row = 0; row < shape[2]; ++row)
            visit(start + tap * strides[1] + row * strides[2], values + (tap * depth + row) * strip.width, columns);
}

/// What is taken from each column's unsigned codes.
std::array<Weight, widest_strip> offsets_of(const Coding& coding, const Strip& strip) {
    std::array<Weight, widest_strip> offsets{};
    const std::span<const float> zeros = coding.zeros.data<float>();
    const Int columns = std::min(strip.width, coding.shape[3] - strip.first);
    for (Int column = 0; coding.form == Coding::Form::integer && column < columns; ++column) {
        const float zero = zeros[zeros.size() == 1 ? 0 : strip.matrix * coding.shape[3] + strip.first + column];
        offsets[column] = static_cast<Weight>(static_cast<Int>(zero) + coding.shift());
    }
    return offsets;
}

bool is_safe(const Weight* rows, Int width, Int group, Dot dot) {
    Weight least = 0, most = 0;
    for (Int i = 0; i < 4 * group * width; ++i) {
        least = std::min(least, rows[i]);
        most = std::max(most, rows[i]);
    }
    if (least < -128 || most > 127)
        return false;
    if (dot != Dot::pairs || std::max<Int>(most, -least) * 2 * group <= safe_sum)
        return true;
    const auto up = [](Weight w) { return std::max<Weight>(w, 0); };
    const auto down = [](Weight w) { return std::min<Weight>(w, 0); };
    for (Int half = 0; half < 2; ++half) {
        std::array<Weight, widest_strip> positive, negative;
        std::fill_n(positive.begin(), width, 0);
        std::fill_n(negative.begin(), width, 0);
        for (Int step = 0; step < group; ++step) {
            const Weight* first = rows + (4 * step + 2 * half) * width;
            for (Int column = 0; column < width; ++column) {
                positive[column] =
                    static_cast<Weight>(positive[column] + up(first[column]) + up(first[column + width]));
                negative[column] =
                    static_cast<Weight>(negative[column] + down(first[column]) + down(first[column + width]));
            }
        }
        for (Int column = 0; column < width; ++column) {
            most = std::max(most, positive[column]);
            least = std::min(least, negative[column]);
        }
    }
    return most <= safe_sum && least >= -safe_sum;
}

/// One group of steps that is not safe, and what has been taken from it.
class Surplus {
  public:
    Surplus(Weight* rows, Int width, Int group)
        : rows_(rows), width_(width), group_(group), taken_(4 * group * width) {}

    void make_safe(Dot dot) {
        for (Int i = 0; i < std::ssize(taken_); ++i)
            if (rows_[i] < -128 || rows_[i] > 127)
                take(i, rows_[i] - std::clamp<int>(rows_[i], -128, 127));
        for (Int half = 0; dot == Dot::pairs && half < 2; ++half)
            for (Int column = 0; column < width_; ++column)
                for (const int sign : {1, -1})
                    lessen(2 * half * width_ + column, sign);
    }

    void append(Int first_step, int limit, std::vector<Remainder>& remainders) {
        for (Int step = 0; step < group_; ++step) {
            const std::span rest(&taken_[4 * step * width_], 4 * width_);
            while (is_opened_[step] && std::ranges::any_of(rest, [](Weight w) { return w != 0; })) {
                Remainder& part = remainders.emplace_back(first_step + step);
                for (Weight& weight : rest)
                    weight =
                        static_cast<Weight>(weight - part.values.emplace_back(std::clamp<int>(weight, -limit, limit)));
            }
        }
    }

  private:
    void take(Int place, int amount) {
        rows_[place] = static_cast<Weight>(rows_[place] - amount);
        taken_[place] = static_cast<Weight>(taken_[place] + amount);
        is_opened_[place / (4 * width_)] = true;
    }

    /// The weights of one sign in the sum that starts at `first`. A step that has a remainder anyway gives first.
    void lessen(Int first, int sign) {
        const auto place = [&](Int term) { return first + (term / 2 * 4 + term % 2) * width_; };
        const auto size = [&](Int term) { return std::max(sign * rows_[place(term)], 0); };
        int excess = -safe_sum;
        for (Int term = 0; term < 2 * group_; ++term)
            excess += size(term);
        while (excess > 0) {
            const auto merit = [&](Int term) { return std::pair(size(term) > 0 && is_opened_[term / 2], size(term)); };
            Int best = 0;
            for (Int term = 1; term < 2 * group_; ++term)
                best = merit(term) > merit(best) ? term : best;
            const int amount = std::min(excess, size(best));
            take(place(best), sign * amount);
            excess -= amount;
        }
    }

    Weight* rows_;
    Int width_, group_;
    std::vector<Weight> taken_;
    std::array<bool, longest_group> is_opened_{};
};

} // namespace

void read_codes(const Coding& coding, const std::byte* codes, Strip& strip) {
    strip.values.assign(coding.shape[1] * coding.blocks() * coding.block * strip.width, 0);
    const auto offsets = offsets_of(coding, strip);
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(codes);
    const Int stride = coding.strides[3];
    const int shift = static_cast<int>(coding.shift());
    for_rows(coding, strip, strip.values.data(), [&](Int start, Weight* __restrict row, Int columns) {
        const auto fill = [&](auto code) {
            for (Int column = 0; column < columns; ++column)
                row[column] = static_cast<Weight>((code(column) ^ shift) - offsets[column]);
        };
        if (coding.bits == 4)
            fill([=](Int column) {
                return bytes[(start + column * stride) >> 1] >> ((start + column * stride) & 1) * 4 & 15;
            });
        else if (stride == 1)
            fill([=](Int column) { return bytes[start + column]; });
        else
            fill([=](Int column) { return bytes[start + column * stride]; });
    });
}

void write_codes(const Coding& coding, const Strip& strip, std::byte* codes) {
    const auto offsets = offsets_of(coding, strip);
    for_rows(coding, strip, strip.values.data(), [&](Int start, const Weight* row, Int columns) {
        for (Int column = 0; column < columns; ++column) {
            const Int bit = (start + column * coding.strides[3]) * coding.bits;
            codes[bit / 8] |= static_cast<std::byte>(((row[column] + offsets[column]) ^ coding.shift()) << bit % 8);
        }
    });
}

Tensor column_sums(const Coding& coding, const Tensor& codes) {
    const Int columns = coding.shape[3];
    Tensor sums = Tensor::zeros(DType::i32, {coding.shape[0] * columns});
    Strip strip{.width = std::min(columns, widest_strip)};
    for (; strip.matrix < coding.shape[0]; ++strip.matrix) {
        for (strip.first = 0; strip.first < columns; strip.first += strip.width) {
            read_codes(coding, codes.bytes().data(), strip);
            std::uint32_t* totals = &sums.mutable_data<std::uint32_t>()[strip.matrix * columns + strip.first];
            for_rows(coding, strip, strip.values.data(), [&](Int, const Weight* row, Int count) {
                for (Int column = 0; column < count; ++column)
                    totals[column] += static_cast<std::uint32_t>(row[column]);
            });
        }
    }
    return sums;
}

std::vector<Remainder> take_remainders(Strip& strip, Dot dot, Int group) {
    if (group == bytes_apart)
        return take_remainders(strip, Dot::plain, 1);
    std::vector<Remainder> remainders;
    for (Int step = 0; 4 * step * strip.width < std::ssize(strip.values); step += group) {
        if (Weight* rows = &strip.values[4 * step * strip.width]; !is_safe(rows, strip.width, group, dot)) {
            Surplus surplus(rows, strip.width, group);
            surplus.make_safe(dot);
            surplus.append(step, dot == Dot::pairs ? safe_sum / 2 : 127, remainders);
        }
    }
    return remainders;
}

Int choose_group(const Coding& coding, const Tensor& codes, Dot dot) {
    // Against a step of group 1: a remainder, which one row must also fetch, and the widening in a step.
    constexpr double remainder_cost = 2, widening = 0.35;
    constexpr Int samples = 3, width = 16;
    if (dot != Dot::pairs)
        return 1;
    std::vector<Strip> strips;
    for (Int sample = 0; sample < std::min(samples, ceil_div(coding.shape[3], width)); ++sample)
        read_codes(coding, codes.bytes().data(), strips.emplace_back(0, coding.shape[3] * sample / samples, width));
    const auto cost = [&](Int group) {
        double remainders = 0;
        for (Strip strip : strips)
            remainders += static_cast<double>(take_remainders(strip, dot, group).size());
        const auto steps = static_cast<double>(std::ssize(strips) * coding.shape[1] * coding.blocks());
        return 1 - widening + widening / static_cast<double>(group) + remainder_cost * remainders / steps;
    };
    // Short of the time of `bytes_apart`, since remainders also take memory.
    constexpr double dearest = 1.35;
    double least = cost(1);
    if (least > dearest)
        return bytes_apart;
    Int group = 1;
    for (; group < longest_group && coding.blocks() % (2 * group) == 0; group *= 2)
        if (const double longer = cost(2 * group); longer >= std::exchange(least, longer))
            break;
    return group;
}

} // namespace reweave::fusion
