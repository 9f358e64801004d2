#include "fusion/print.hpp"

#include "support/text.hpp"

namespace reweave::fusion {
namespace {

constexpr std::array kind_names{"input",     "constant",  "table",     "reshape",  "transpose", "slice",
                                "broadcast", "iota",      "map",       "pad",      "concat",    "gather",
                                "reduce",    "normalize", "matmul",    "conv",     "window",    "cumulative",
                                "scatter",   "attention", "recurrent", "external", "read",      "result"};
static_assert(kind_names.size() == static_cast<std::size_t>(Kind::result) + 1);

constexpr std::array scalar_names{"add",        "sub",     "mul", "div",  "mod",    "rem",  "pow",   "max",   "min",
                                  "at_least",   "at_most", "neg", "abs",  "sqrt",   "exp",  "log",   "tanh",  "erf",
                                  "sigmoid",    "sin",     "cos", "atan", "floor",  "ceil", "round", "equal", "less",
                                  "less_equal", "and",     "or",  "xor",  "select", "cast"};
static_assert(scalar_names.size() == static_cast<std::size_t>(Scalar::cast) + 1);

constexpr std::array norm_names{"softmax", "log_softmax", "standardize", "root_mean_square", "blocks"};

std::string name_of(TensorId id) {
    return cat('t', id);
}

template <class List> std::string field(std::string_view name, const List& values) {
    return values.empty() ? "" : cat(' ', name, "=[", join(values), ']');
}

std::string details(const Primitive& primitive) {
    const Kind kind = primitive.kind;
    std::string text;
    if (kind == Kind::reduce || kind == Kind::window || kind == Kind::scatter)
        text += cat(' ', scalar_names.at(static_cast<std::size_t>(primitive.function)));
    if (kind == Kind::normalize)
        text += cat(' ', norm_names.at(static_cast<std::size_t>(primitive.norm)));
    if (kind == Kind::input || kind == Kind::result)
        text += cat(" #", primitive.axis);
    if (kind == Kind::iota || kind == Kind::concat || kind == Kind::cumulative)
        text += cat(" axis=", primitive.axis);
    if (kind == Kind::constant && !primitive.opaque && primitive.size == 1)
        text += cat(' ', primitive.constant.double_at(0));
    const Window& window = primitive.window;
    Sizes defined;
    for (const Int symbol : primitive.symbols)
        if (symbol >= 0)
            defined.push_back(Size::symbol(cat('n', symbol)));
    return text + field("axes", primitive.axes) + field("starts", primitive.starts) + field("steps", primitive.steps) +
           field("kernel", window.kernel) + field("strides", window.strides) + field("dilations", window.dilations) +
           field("pads", window.pads) + field("winograd", window.tile) + field("of", primitive.parameters) +
           field("gives", defined);
}

} // namespace

std::string to_string(const Program& program) {
    std::string text;
    for (const Symbols::Symbol& symbol : program.symbols.all())
        if (symbol.formula)
            text += cat("derive ", symbol.size, " from ", join(symbol.parameters), '\n');
    for (const Symbols::Guard& guard : program.symbols.guards())
        text +=
            cat(guard.is_guess ? "guess " : "require ", guard.left, guard.at_most ? " <= " : " = ", guard.right, '\n');
    for (TensorId id = 0; id < program.size(); ++id) {
        const Primitive& primitive = program[id];
        text += name_of(id);
        if (!primitive.is_outside() && !primitive.opaque)
            text += cat(": ", primitive.dtype, '[', join(primitive.shape), ']');
        text += cat(" = ", primitive.kind == Kind::map ? scalar_names.at(static_cast<std::size_t>(primitive.function))
                                                       : kind_names.at(static_cast<std::size_t>(primitive.kind)));
        if (!primitive.operands.empty())
            text += cat('(', join(primitive.operands, ", ", name_of), ')');
        text += details(primitive) + '\n';
    }
    return text + cat("return ", join(program.outputs, ", ",
                                      [](const Program::Output& output) { return name_of(output.tensor); }));
}

} // namespace reweave::fusion
