#include "tools/driver/tests.hpp"

#include "match/attributes.hpp"
#include "match/interpreter.hpp"
#include "optimize/optimize.hpp"
#include "rewrite/explain.hpp"
#include "rewrite/settings.hpp"
#include "schema/schema.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

namespace reweave::driver {
namespace {

using ir::NodeId;
using ir::ValueId;
using matching::Term;

/// Seeded by the name, so that both sides have the same. Floats lie in [0.5, 1.5), and integers are 0 or 1.
Tensor made_up(const core::Example::TypedInput& input, const ir::Shape& shape) {
    constexpr std::size_t most_elements = std::size_t{1} << 24U;
    if (!shape.is_static() || !is_plain(input.dtype) || element_count(shape.sizes()) > most_elements)
        fail("the constant ", quote(input.name), " needs a plain type, and fixed sizes of at most ", most_elements,
             " elements");
    std::vector<double> values(element_count(shape.sizes()));
    for (std::size_t i = 0; i < values.size(); ++i) {
        const std::uint64_t random = mix(hash_text(input.name), i) >> 54U;
        values[i] = is_float(input.dtype) ? 0.5 + static_cast<double>(random) / 1024 : static_cast<double>(random % 2);
    }
    return Tensor::from_doubles(input.dtype, shape.sizes(), values);
}

/// What a test writes twice is one value. Quadratic in its text.
void merge_repeats(ir::Graph& graph) {
    const auto same_value = [&](ValueId a, ValueId b) {
        return a == b || (a && b && graph[a].facts.constant && graph[a].facts.constant == graph[b].facts.constant);
    };
    std::vector<NodeId> kept;
    for (const NodeId id : graph.order()) {
        const ir::Node& node = graph[id];
        const auto twin = std::ranges::find_if(kept, [&](NodeId other) {
            return graph[other].op == node.op && graph[other].attributes == node.attributes &&
                   graph[other].outputs.size() >= node.outputs.size() &&
                   std::ranges::equal(graph[other].operands, node.operands, same_value);
        });
        if (twin == kept.end())
            kept.push_back(id);
        else
            for (std::size_t slot = 0; slot < node.outputs.size(); ++slot)
                graph.replace_uses(node.outputs[slot], graph[*twin].outputs[slot]);
    }
    graph.remove_dead();
}

ir::Model build(const matching::Compiled& rules, const core::Example& example,
                std::span<const core::Expression> results, const Options& options) {
    ir::Model model;
    model.set_opset("", schema::newest_opset());
    ir::Graph& graph = model.graph;
    const matching::Setting setting = rewriting::make_setting(rules, model, options, model.functions);
    matching::Site site{graph, setting, graph.checkpoint()};
    matching::Scope scope(site, example.slot_count);
    for (core::Slot slot = 0; slot < example.inputs.size(); ++slot) {
        const core::Example::TypedInput& input = example.inputs[slot];
        std::vector<ir::Dim> dims;
        dims.reserve(input.dims.size());
        for (const Term& dim : input.dims)
            dims.push_back(dim.is(Term::Kind::string) ? ir::Dim::symbol(dim.as_string()) : ir::Dim(dim.as_int()));
        const ValueId value = input.constant ? graph.add_constant(made_up(input, dims), input.name)
                                             : graph.add_input(input.name, ir::Facts::tensor(input.dtype, dims));
        scope[slot] = Term::value(value.index);
    }
    for (const core::Expression& result : results)
        graph.add_output({matching::evaluate(result, scope).as_value()}, cat("output_", graph.outputs().size()));
    merge_repeats(graph);
    for (const NodeId id : graph.order())
        for (const ValueId output : graph[id].outputs)
            graph[output].name = cat(graph[id].op.name(), '_', output.index);
    return model;
}

/// Constants may differ by the rounding of their arithmetic.
bool is_close(const Tensor& a, const Tensor& b) {
    if (a == b || !is_float(a.dtype()) || a.dtype() != b.dtype() || a.shape() != b.shape())
        return a == b;
    const std::vector<double> x = a.to_doubles(), y = b.to_doubles();
    double largest = 0;
    for (const double value : x)
        largest = std::max(largest, std::isfinite(value) ? std::abs(value) : 0);
    const double slack = largest * (size_of(a.dtype()) == 2 ? 1e-2 : 1e-5);
    return std::ranges::equal(x, y, [&](double p, double q) { return p == q || std::abs(p - q) <= slack; });
}

/// Compares two graphs as expressions, so it plays no part which parts they share.
class Comparer {
  public:
    Comparer(const core::Program& program, const ir::Graph& a, const ir::Graph& b) : program_(program), a_(a), b_(b) {}

    bool are_equal() {
        for (std::size_t i = 0; i < a_.outputs().size(); ++i)
            pending_.emplace_back(a_.outputs()[i].value, b_.outputs()[i].value);
        while (!pending_.empty()) { // each pair of nodes is opened once
            const auto [x, y] = pending_.back();
            pending_.pop_back();
            if (x && y ? !same_value(a_[x], b_[y]) : x != y)
                return false;
        }
        return true;
    }

  private:
    bool same_value(const ir::Value& x, const ir::Value& y) {
        if (x.kind != y.kind || x.slot != y.slot)
            return false;
        if (!x.producer)
            return x.facts.constant ? is_close(x.facts.constant, y.facts.constant) : x.name == y.name;
        const ir::Node &first = a_[x.producer], &second = b_[y.producer];
        if (!opened_.emplace(x.producer, y.producer).second)
            return true;
        for (std::size_t i = 0; i < std::max(first.inputs().size(), second.inputs().size()); ++i)
            pending_.emplace_back(first.input(i), second.input(i));
        return declared_op(first) == declared_op(second) && covers(a_, x.producer, b_, y.producer) &&
               covers(b_, y.producer, a_, x.producer);
    }

    [[nodiscard]] ir::Op declared_op(const ir::Node& node) const { return matching::declared_op(program_, node); }

    /// Whether each attribute of one node means the same on the other.
    [[nodiscard]] bool covers(const ir::Graph& graph, NodeId node, const ir::Graph& other, NodeId twin) const {
        return std::ranges::all_of(graph[node].attributes, [&](const auto& entry) {
            if (!other[twin].attributes.has(entry.name) && matching::has_default(graph, program_, node, entry.name))
                return true;
            const Term value = matching::read_attribute(graph, program_, node, entry.name);
            return matching::fit_attribute(other, program_, twin, entry.name, value) != matching::Fit::none;
        });
    }

    const core::Program& program_;
    const ir::Graph &a_, &b_;
    std::vector<std::pair<ValueId, ValueId>> pending_;
    std::set<std::pair<NodeId, NodeId>> opened_;
};

std::string constant_text(const ir::Value& value) {
    const Tensor& tensor = value.facts.constant;
    if (tensor.size() > 8 || tensor.rank() > 1 || !is_plain(tensor.dtype()))
        return value.name.empty() ? cat("const ", value.facts) : value.name;
    return !value.name.empty()  ? value.name
           : tensor.rank() == 0 ? cat(tensor.double_at(0))
                                : cat('[', join(tensor.to_doubles()), ']');
}

/// One expression for each output. What is long and read twice gets a `let`, so the text stays linear in the graph.
std::string graph_text(const ir::Graph& graph) {
    constexpr std::size_t longest_repeated = 60, longest_nested = 400;
    std::vector<std::string> texts(graph.value_limit());
    std::string lets;
    const auto text = [&](ValueId id) -> std::string {
        if (!id)
            return "_";
        const ir::Value& value = graph[id];
        return value.producer ? texts[id.index] : value.facts.constant ? constant_text(value) : value.name;
    };
    for (const NodeId id : graph.order()) {
        const ir::Node& node = graph[id];
        std::string call = cat(node.op.name(), '(', join(node.inputs(), ", ", text));
        for (const auto& [name, value] : node.attributes)
            call += cat(call.ends_with('(') ? "" : ", ", name, " = ", value);
        call += ')';
        std::size_t uses = 0;
        for (const ValueId output : node.outputs)
            uses += graph[output].uses.size() + graph[output].output_count;
        if (call.size() > (uses > 1 ? longest_repeated : longest_nested))
            lets += cat("let t", id.index, " = ", std::exchange(call, cat('t', id.index)), " in ");
        for (const ValueId output : node.outputs)
            texts[output.index] = graph[output].slot == 0 ? call : cat(call, '#', graph[output].slot);
    }
    return lets + join(graph.outputs(), ", ", [&](const ir::Graph::Output& output) { return text(output.value); });
}

/// Of the rules that have not fired, the one that comes nearest to matching in what is left.
std::string nearest_rule(ir::Model& model, const matching::Compiled& rules, const Options& options,
                         const Report& report) {
    std::vector<rewriting::Target> idle;
    for (std::size_t i = 0; i < rules.program.rules.size(); ++i)
        if (const core::Rule& rule = rules.program.rules[i]; !rule.law && !report.fired.contains(rule.name))
            idle.push_back({rule.definition, i});
    const std::vector<rewriting::Miss> misses = rewriting::nearest_misses(model, rules, idle, options);
    const auto best = std::ranges::max_element(misses, {}, &rewriting::Miss::progress);
    std::string text = report.fired.empty()
                           ? "no rule fired"
                           : cat("fired: ", join(report.fired, ", ", [](const auto& entry) { return entry.first; }));
    if (best != misses.end() && best->progress > 0)
        text += cat("; ", rules.program.rules[*idle[best - misses.begin()].rule].name, " is ", best->text);
    return text;
}

TestResult run_test(const matching::Compiled& rules, const core::Test& test, const Options& options) {
    TestResult result{test.given.rule, test.given.location};
    const char* stage = "the left side cannot be built: ";
    try {
        ir::Model model = build(rules, test.given, test.given.results, options);
        stage = "the right side cannot be built: ";
        const ir::Model expected = build(rules, test.given, test.expected, options);
        stage = "";
        const Report report = optimizing::optimize(model, std::vector{&rules}, options);
        result.passed = Comparer(rules.program, model.graph, expected.graph).are_equal();
        if (!result.passed) {
            result.expected = graph_text(expected.graph);
            result.actual = graph_text(model.graph);
            result.reason = nearest_rule(model, rules, options, report);
        }
    } catch (const InternalError&) {
        throw;
    } catch (const Error& error) {
        result.reason = cat(stage, error.what());
    }
    return result;
}

} // namespace

bool Tests::ok() const {
    return std::ranges::all_of(tests, &TestResult::passed);
}

Tests run_tests(std::span<const matching::Compiled> sets, const std::map<std::string, std::string>& parameters) {
    std::vector<const matching::Compiled*> pointers(sets.size());
    std::ranges::transform(sets, pointers.begin(), [](const matching::Compiled& set) { return &set; });
    rewriting::check_options(pointers, {.parameters = parameters});
    Tests all;
    for (const matching::Compiled& rules : sets) {
        Options options;
        for (const core::Parameter& parameter : rules.program.parameters)
            if (const auto value = parameters.find(parameter.name); value != parameters.end())
                options.parameters.insert(*value);
        for (const core::Test& test : rules.program.tests) {
            options.numerics = test.level;
            all.tests.push_back(run_test(rules, test, options));
        }
    }
    return all;
}

} // namespace reweave::driver
