#include "shapes.hpp"

#include "support/text.hpp"

#include <charconv>

namespace reweave::cli {
namespace {

using Assignment = std::pair<std::string, ir::Ints>;

/// "NAME=1x3"; nothing if it is malformed. The name may hold any character, and a scalar has no sizes.
std::optional<Assignment> parse_assignment(const std::string& text) {
    const std::size_t equals = text.rfind('=');
    if (equals == std::string::npos || equals == 0)
        return std::nullopt;
    ir::Ints sizes;
    const char* const end = text.data() + text.size();
    for (const char* at = &text[equals + 1]; at != end;) {
        if (!sizes.empty() && std::string_view("x,").find(*at++) == std::string_view::npos)
            return std::nullopt;
        const auto [next, error] = std::from_chars(at, end, sizes.emplace_back());
        if (error != std::errc() || sizes.back() < io::open_size)
            return std::nullopt;
        at = next;
    }
    return Assignment(text.substr(0, equals), std::move(sizes));
}

} // namespace

io::Sizes parse_sizes(const std::vector<std::string>& shapes, const std::vector<std::string>& dims) {
    io::Sizes sizes;
    for (const std::string& text : dims) {
        const std::optional<Assignment> given = parse_assignment(text);
        if (!given || given->second.size() != 1 || given->second[0] < 0)
            fail<UsageError>("--dim takes NAME=SIZE, such as batch=1, not ", quote(text));
        sizes.dims.emplace_back(given->first, given->second[0]);
    }
    for (const std::string& text : shapes) {
        const std::optional<Assignment> given = parse_assignment(text);
        if (!given)
            fail<UsageError>("--shape takes NAME=SIZES, such as x=1x3x224x224, not ", quote(text));
        sizes.shapes.push_back(*given);
    }
    return sizes;
}

void apply_shapes(ir::Model& model, const std::vector<std::string>& shapes, const std::vector<std::string>& dims) {
    io::fix_sizes(model, parse_sizes(shapes, dims));
}

void define_assumptions(Command& command, shapes::Request& request) {
    command.flag("--freeze-defaults", request.freeze_defaults, "Make a constant of each input that has a stored value");
    command.flag("--distinct-dims", request.distinct_dims, "Do not take two sizes as equal because they share a name");
}

} // namespace reweave::cli
