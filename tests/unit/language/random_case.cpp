#include "random_case.hpp"

#include "dice.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <vector>

namespace reweave::naive {
namespace {

/// Rule text as written, and shuffled.
struct Text {
    std::string written, shuffled;

    Text(const char* text = "") : written(text), shuffled(text) {}
    Text(const std::string& text) : written(text), shuffled(text) {}
    Text(std::string written, std::string shuffled) : written(std::move(written)), shuffled(std::move(shuffled)) {}
};

/// The parts are evaluated from left to right, as the operands of `+` would not be.
Text glue(std::initializer_list<Text> parts) {
    Text out;
    for (const Text& part : parts) {
        out.written += part.written;
        out.shuffled += part.shuffled;
    }
    return out;
}

struct Value {
    std::string name, op, attributes;
    /// Indexes of values; `left_out` for an optional input that is not given.
    std::vector<std::size_t> inputs;
    bool used = false;
    /// It has three axes, as the graph's inputs do.
    bool is_image = true;
};
constexpr std::size_t left_out = 1000;
/// The values that every graph begins with.
enum Fixed : std::uint8_t { x, y, zero, one, ones, head, tail, first_random };

class Generator : Dice {
  public:
    using Dice::Dice;

    RandomCase run() {
        for (std::size_t count = 5 + below(6); count > 0; --count)
            add_node();
        std::vector<Text> declarations{recursive("R(p)", false), recursive("S(p, m?)", true),
                                       R"(op Twice in "test" (x) = x + x;)",
                                       "fn reads(a: tensor, b: tensor) -> bool = a in users(b);"};
        if (chance(2))
            declarations.emplace_back("law commutative Add, Mul;");
        if (chance(2))
            declarations.emplace_back("law associative [rounding] Add, Mul;");
        for (int i = 0; i < 4; ++i)
            declarations.push_back(glue({cat("pattern P", i, " = "), guarded(any_node()), ";"}));
        certain_.clear();
        declarations.push_back(glue({"rule pair: Any(s, ..) & ", pattern(any_node(), 1, true), ", Any(_?, s, ..) & ",
                                     pattern(any_node(), 1, true), " => s, s;"}));
        const Text rules = shuffle(declarations, "\n");
        return {model(), rules.written, rules.shuffled};
    }

  private:
    std::size_t any_node() { return first_random + below(values_.size() - first_random); }
    /// Mostly a recent one, so that there are chains and diamonds.
    std::size_t operand() { return chance(4) ? below(values_.size()) : values_.size() - 1 - below(3); }

    void add_node() {
        Value node{cat('t', values_.size()), pick({"Relu", "Relu", "Neg", "LeakyRelu", "Add", "Add", "Add", "Add",
                                                   "Mul", "Mul", "Mul", "Sum", "Clip", "Softmax", "MaxPool", "Twice"})};
        const std::size_t count = node.op == "Sum" ? 1 + below(4) : node.op == "Add" || node.op == "Mul" ? 2 : 1;
        while (node.inputs.size() < count)
            node.inputs.push_back(operand());
        if (node.op == "Clip" && !chance(4))
            node.inputs.push_back(chance(2) ? left_out : std::size_t{zero});
        if (node.inputs.back() == left_out || (node.op == "Clip" && node.inputs.size() == 2 && chance(2)))
            node.inputs.push_back(one);
        if (node.op == "LeakyRelu")
            node.attributes = pick({"", "alpha = 0.01", "alpha = 0.5"});
        node.is_image = std::ranges::any_of(
            node.inputs, [&](std::size_t input) { return input != left_out && values_[input].is_image; });
        if (!node.is_image && (node.op == "Softmax" || node.op == "MaxPool"))
            node.op = "Neg";
        if (node.op == "Softmax")
            node.attributes = pick({"", "axis = -1", "axis = 2", "axis = 1", "axis = -2"});
        if (node.op == "MaxPool")
            node.attributes = pick(
                {"kernel_shape = [1]", R"(kernel_shape = [1], auto_pad = "VALID")",
                 R"(kernel_shape = [1], auto_pad = "SAME_LOWER")", R"(kernel_shape = [2], auto_pad = "SAME_LOWER")",
                 R"(kernel_shape = [2], auto_pad = "SAME_UPPER")", "kernel_shape = [2], pads = [0, 1]"});
        for (const std::size_t input : node.inputs)
            if (input != left_out)
                values_[input].used = true;
        values_.push_back(std::move(node));
    }

    std::string model() {
        std::string body = "  head, tail = Split <num_outputs = 2, axis = 2> (y)\n";
        std::vector<std::string> outputs;
        for (std::size_t i = head; i < values_.size(); ++i) {
            const Value& value = values_[i];
            if (!value.used || chance(12))
                outputs.push_back("float[] " + value.name);
            if (i >= first_random)
                body +=
                    cat("  ", value.name, " = ", value.op == "Twice" ? pick({"test.Twice", "test.Twice_2"}) : value.op,
                        value.attributes.empty() ? "" : cat(" <", value.attributes, '>'), " (",
                        join(value.inputs, ", ",
                             [&](std::size_t input) { return input == left_out ? "" : values_[input].name; }),
                        ")\n");
        }
        const char* function = R"(<domain: "test", opset_import: ["" : 18]> Twice)";
        return cat(R"(<ir_version: 9, opset_import: ["" : 18, "test" : 1]>)",
                   "\ng (float[1,1,2] x, float[1,1,2] y) => (", join(outputs),
                   ")\n<float zero = {0}, float one = {1}, float[2] ones = {1, 1}> {\n", body, "}\n", function,
                   " (a) => (b) { b = Add (a, a) }\n", function, "_2 (a) => (b) { b = Sum (a, a) }\n");
    }

    Text shuffle(std::vector<Text> parts, const char* separator) {
        Text out(join(parts, separator, [](const Text& part) { return part.written; }));
        for (std::size_t i = parts.size(); i > 1; --i)
            std::swap(parts[i - 1], parts[below(i)]);
        out.shuffled = join(parts, separator, [](const Text& part) { return part.shuffled; });
        return out;
    }

    /// One of two patterns that call themselves and each other.
    Text recursive(const char* head_text, bool has_optional) {
        std::vector<Text> alternatives{pick({"p", "p", "p @ Any", "Neg(p)"})};
        if (has_optional)
            alternatives.emplace_back(pick({"R(p) + m", "p * m", "Clip(p, m?, _?)"}));
        for (std::size_t count = 1 + below(3); count > 0; --count) {
            const std::string inner = chance(2) ? "R(p)" : has_optional ? "S(p, m)" : "S(p, _)";
            const std::string other = pick({"_", "_: const", "R(p)", "p"});
            switch (below(6)) {
            case 4: alternatives.emplace_back(cat("dominates(", inner, ", Unary, Add | Neg)")); break;
            case 0: alternatives.emplace_back(cat("Unary(", inner, ')')); break;
            case 1: alternatives.emplace_back(cat(inner, " + ", other)); break;
            case 2: alternatives.emplace_back(cat(other, " * ", inner)); break;
            case 3: alternatives.emplace_back(cat("Any(", inner, ", ..)")); break;
            default: alternatives.push_back(glue({"Elementwise((", shuffle({inner, "_: const"}, " | "), ")...)"}));
            }
        }
        return glue(
            {"pattern ", head_text, " = ", shuffle(alternatives, " | "), chance(4) ? " where !p.is_output;" : ";"});
    }

    Text guarded(std::size_t value) {
        certain_.clear();
        Text body = pattern(value, 3, true);
        if (certain_.empty() || chance(2))
            return body;
        const std::string first = certain_[below(certain_.size())], second = certain_[below(certain_.size())];
        const std::string guard = chance(3)   ? cat("!(", first, " == ", second, ") || !present(", second, ')')
                                  : chance(4) ? cat("reads(", first, ", ", second, ')')
                                  : chance(2) ? cat("sealed(", first, ", ", second, ')')
                                              : cat("n == 1 || ", first, ".is_output");
        return glue({body, " let n = ", second, ".uses where ", guard});
    }

    /// Mostly the same name for the same value.
    std::string variable(std::size_t value, bool certain) {
        const std::string name = cat('v', chance(10) ? below(values_.size()) : value * 7 % 11);
        if (certain)
            certain_.push_back(name);
        return name;
    }

    Text leaf(std::size_t value, bool certain) {
        if (value >= zero && value <= ones && chance(2))
            return pick({"0", "1", "[1, 1]", "_: const", "_: scalar"});
        return chance(3)   ? "_"
               : chance(6) ? pick({"(_: f32[_, _, d])", "(_: [1, 1, 2])", "(_: [d])"})
                           : variable(value, certain);
    }

    /// `certain`: every match of the declaration passes through here, so a guard may read what this binds.
    Text pattern(std::size_t value, int depth, bool certain) {
        if (depth == 0 || values_[value].op.empty())
            return leaf(value, certain);
        const auto upstream = [&] {
            return pattern(chance(2) ? values_[value].inputs[0] : below(value), depth - 1, certain);
        };
        switch (below(18)) {
        case 0:
        case 1:
            return glue(
                {"(",
                 shuffle({pattern(value, depth, false), pattern(chance(2) ? value : any_node(), depth - 1, false)},
                         " | "),
                 ")"});
        case 2:
            return glue({"(", shuffle({pattern(value, depth - 1, certain), node(value, depth, certain)}, " & "), ")"});
        case 3: return glue({variable(value, certain), " @ ", node(value, depth, certain)});
        case 4: return glue({"R(", upstream(), ")"});
        case 5: return glue({"S(", upstream(), ", ", pick({"_", "o?", "o", "v0", "_: const", "(o @ Any)?"}), ")"});
        case 6:
        case 7:
        case 8: return dominator(value, depth, certain);
        case 9: return glue({"(", shuffle({node(value, depth, certain), negation()}, " & "), ")"});
        case 10:
            return glue({"(", pick({"(_,)", "(v0, o?)", "(_, v1)", "(_...)", "(_: [_, _, d], _?)"}), " @ ",
                         node(value, depth, certain), ")"});
        default: return node(value, depth, certain);
        }
    }

    /// Its variables stand nowhere else.
    Text negation() {
        return glue({"!", pick({"Unary", "(_: const)", "Any(lone, lone)", "Any(!Relu, ..)", "R(Add)",
                                "(Add | Mul)(Relu, _)"})});
    }

    /// Its top may have alternatives that bind different variables, and may share one with its bottom.
    Text dominator(std::size_t value, int depth, bool certain) {
        std::size_t above = values_[value].inputs[0];
        while (!values_[above].inputs.empty() && chance(2))
            above = values_[above].inputs[0];
        const bool has_alternatives = chance(3);
        Text top = pattern(above, depth - 1, certain && !has_alternatives);
        if (has_alternatives)
            top = glue({"(", shuffle({top, pattern(chance(2) ? above : any_node(), 1, false)}, " | "), ")"});
        Text bottom = pattern(value, depth - 1, certain);
        if (chance(5)) {
            top = glue({"w @ (", top, ")"});
            bottom = glue({pick({"w @ (", "Any(w, ..) & (", "Any(_..., w, _...) & ("}), bottom, ")"});
        }
        return glue(
            {"dominates(", top, ", ", pick({"_", "_", "Unary", "Elementwise", "Any(v0, ..)"}), ", ", bottom, ")"});
    }

    std::string attributes(const std::string& op) {
        if (op == "LeakyRelu")
            return pick({"", ", alpha = a", ", alpha = 0.5", ", alpha = 0.01"});
        if (op == "Softmax")
            return pick({"", ", axis = i", ", axis = -1", ", axis = 2", ", axis = 1", ", axis = -2"});
        if (op != "MaxPool")
            return "";
        const std::string pads = pick({"", "", ", pads = q", ", pads = [0, 0]", ", pads = [0, 1]", ", pads = _"});
        return cat(", kernel_shape = _", pads,
                   pick({"", "", "", ", auto_pad = u", R"(, auto_pad = "VALID")", R"(, auto_pad = "NOTSET")",
                         R"(, auto_pad = "SAME_UPPER")"}));
    }

    Text node(std::size_t index, int depth, bool certain) {
        const Value& value = values_[index];
        if (value.op == "Split")
            return pick({"Split(..)", "Split(v0, ..)#1", "Any(_)"});
        if (chance(5))
            return variadic(value, depth, certain);
        std::vector<std::size_t> inputs = value.inputs;
        if (inputs.size() == 2 && value.op != "Clip" && chance(5))
            std::swap(inputs[0], inputs[1]);
        const bool is_class = chance(6);
        Text out = is_class ? pick({"Elementwise(", "(Add | Mul | Sum)(", "Any("}) : value.op + '(';
        for (std::size_t i = 0; i < inputs.size(); ++i) {
            const bool optional = inputs[i] == left_out || (value.op == "Clip" && i > 0 && chance(2));
            out = glue(
                {out, i > 0 ? ", " : "",
                 optional ? Text(pick({"_?", "o?", "o?: scalar", "0?"})) : pattern(inputs[i], depth - 1, certain)});
        }
        if (!is_class)
            out = glue({out, attributes(value.op)});
        if (value.op == "Clip" && inputs.size() < 3 && chance(2))
            out = glue({out, ", o?"});
        return glue({out, chance(6) ? ", ..)" : ")"});
    }

    Text variadic(const Value& value, int depth, bool certain) {
        const std::size_t input = value.inputs[below(value.inputs.size())];
        const Text part = input == left_out ? "_" : pattern(input, depth - 1, false);
        const std::string list = certain ? pick({"each xs", "each ys", "_", "_: [_, _, each ds]"}) : "_";
        switch (below(4)) {
        case 0: return glue({"Any(", list, "..., ", part, ", _...)"});
        case 1: return glue({"Any(", part, ", ", list, "...)"});
        case 2: return glue({"Any((", list, " & Any(_..., ", certain ? "each zs" : "_", ", _...))..., _...)"});
        default: return glue({"Any((", shuffle({part, pick({"_", "_: const", "v1"})}, " | "), ")...)"});
        }
    }

    std::vector<Value> values_{{"x"},
                               {"y"},
                               {.name = "zero", .is_image = false},
                               {.name = "one", .is_image = false},
                               {.name = "ones", .is_image = false},
                               {"head", "Split", "", {y}},
                               {"tail", "Split", "", {y}}};
    std::vector<std::string> certain_;
};

} // namespace

RandomCase random_case(std::uint32_t seed) {
    return Generator(seed).run();
}

} // namespace reweave::naive
