// The model-local functions that `outline` and `op` make.
//
// A function is built for one use, with its types and attribute values filled in, and then shared
// with any equal one. One that differs gets a number after its name: ONNX has overloads for this, but
// ONNX Runtime ignores them and runs one body for every call.
#include "match/attributes.hpp"
#include "match/interpreter.hpp"
#include "match/refusal.hpp"
#include "match/replacement.hpp"
#include "support/hash.hpp"

#include <algorithm>
#include <map>

namespace reweave::matching {
namespace {

using ir::NodeId;
using ir::ValueId;

/// As deep as a model that is read may nest its functions.
constexpr std::size_t max_nesting = 63;

bool same_body(const ir::Graph& a, const ir::Graph& b) {
    if (a.inputs().size() != b.inputs().size() || a.outputs().size() != b.outputs().size() ||
        a.node_count() != b.node_count())
        return false;
    std::vector<ValueId> twin(a.value_limit());
    const auto pair_up = [&](std::span<const ValueId> x, std::span<const ValueId> y) {
        for (std::size_t i = 0; i < x.size(); ++i)
            twin[x[i].index] = y[i];
    };
    const auto same = [&](ValueId x, ValueId y) {
        if (!x || !y)
            return x == y;
        return a[x].facts.constant ? a[x].facts.constant == b[y].facts.constant : twin[x.index] == y;
    };
    pair_up(a.inputs(), b.inputs());
    const std::vector<NodeId> first = a.order();
    const std::vector<NodeId> second = b.order();
    for (std::size_t i = 0; i < first.size(); ++i) {
        const ir::Node& x = a[first[i]];
        const ir::Node& y = b[second[i]];
        if (x.op != y.op || x.attributes != y.attributes || x.callee != y.callee || x.legacy != y.legacy ||
            !x.bodies.empty() || x.outputs.size() != y.outputs.size() ||
            !std::ranges::equal(x.operands, y.operands, same))
            return false;
        pair_up(x.outputs, y.outputs);
    }
    return std::ranges::equal(a.outputs(), b.outputs(), same, &ir::Graph::Output::value, &ir::Graph::Output::value);
}

void add_undefined(const ir::Graph& graph, std::map<std::uint32_t, ir::Op>& ops) {
    for (NodeId id{0}; id.index < graph.node_limit(); ++id.index) {
        if (!graph[id].removed && !graph[id].callee)
            ops.emplace(graph[id].op.index(), graph[id].op);
        for (const ir::Body& body : graph[id].bodies)
            add_undefined(body.graph, ops);
    }
}

/// Equal for bodies that `same_body` takes as one.
std::uint64_t body_hash(const ir::Graph& body) {
    std::uint64_t hash = body.inputs().size();
    for (const NodeId id : body.order()) {
        hash = mix(hash, mix(body[id].op.hash(), body[id].attributes.hash()));
        for (const ValueId operand : body[id].operands)
            if (operand && body[operand].facts.constant)
                hash = mix(hash, ir::sample_hash(body[operand].facts.constant));
    }
    return hash;
}

} // namespace

/// Finds an equal function, or a free name, in constant time: a large model may get thousands of them.
class FunctionIndex {
  public:
    explicit FunctionIndex(const ir::Model* model) {
        if (model == nullptr)
            return;
        add_undefined(model->graph, undefined_);
        for (const auto& function : model->functions)
            add_undefined(function->body, undefined_);
    }

    std::shared_ptr<const ir::Function> share(const Setting& setting, ir::Function function) {
        auto& known = *setting.functions;
        // One that only this list holds was made for a rewrite that did not happen.
        while (!known.empty() && known.back().use_count() == 1)
            known.pop_back();
        catch_up(known);
        const core::Program& program = setting.rules->program;
        const ir::Op wanted = function.op;
        for (auto [at, end] = by_body_.equal_range(body_hash(function.body)); at != end;) {
            const std::shared_ptr<const ir::Function> other = at->second.lock();
            at = other ? std::next(at) : by_body_.erase(at);
            if (other &&
                (other->op == wanted || (is_numbered(other->op, wanted) && !find_custom(program, other->op))) &&
                other->defaults == function.defaults && same_body(other->body, function.body))
                return other;
        }
        if (is_taken(wanted))
            function.op = free_name(program, wanted);
        return known.emplace_back(std::make_shared<const ir::Function>(std::move(function)));
    }

  private:
    /// Other rule sets append to the same list.
    void catch_up(std::span<const std::shared_ptr<const ir::Function>> known) {
        std::size_t first = known.size();
        while (first > 0 && listed_[known[first - 1].get()].expired())
            --first;
        for (const auto& function : known.subspan(first)) {
            listed_[function.get()] = by_name_[function->op.index()] = function;
            by_body_.emplace(body_hash(function->body), function);
        }
    }

    /// A function with the name of an operator that the model uses would become the meaning of those nodes.
    bool is_taken(ir::Op op) { return undefined_.contains(op.index()) || !by_name_[op.index()].expired(); }

    ir::Op free_name(const core::Program& program, ir::Op stem) {
        const auto numbered = [&](int number) { return ir::Op(cat(stem.name(), '_', number), stem.domain()); };
        int& number = numbers_.try_emplace(stem.index(), 2).first->second;
        while (number > 2 && !is_taken(numbered(number - 1)))
            --number;
        // `Silu_2` may be an `op` of its own.
        while (is_taken(numbered(number)) || find_custom(program, numbered(number)) != nullptr)
            ++number;
        return numbered(number);
    }

    using Known = std::weak_ptr<const ir::Function>;
    std::map<std::uint32_t, ir::Op> undefined_;
    std::map<const ir::Function*, Known> listed_;
    std::map<std::uint32_t, Known> by_name_;
    std::multimap<std::uint64_t, Known> by_body_;
    std::map<std::uint32_t, int> numbers_;
};

namespace {

std::shared_ptr<const ir::Function> share(const Setting& setting, ir::Function function) {
    // The function that is being rewritten may be the very one that an earlier run of this rule made.
    if (setting.in_function)
        fail<Misplaced>("a rule makes no function inside another");
    if (!setting.function_index)
        setting.function_index = std::make_shared<FunctionIndex>(setting.model);
    return setting.function_index->share(setting, std::move(function));
}

ValueId add_parameter(ir::Graph& body, std::string name, ir::Facts facts) {
    facts.constant = {};
    facts.elements = {};
    return body.add_input(std::move(name), std::move(facts));
}

/// Axes, shapes and bounds stay inside: an older opset needs them as attributes.
bool stays_inside(const Tensor& constant) {
    return constant &&
           (constant.rank() == 0 || (constant.rank() == 1 && is_integer(constant.dtype()) && constant.size() <= 64));
}

} // namespace

Term outline(Site& site, ir::Op op, bool with_weights) {
    const ir::Graph& graph = site.graph;
    ir::Function function{.op = op, .body = ir::Graph(op.hash())};
    std::vector<ValueId> arguments;
    std::map<ValueId, ValueId> inner;
    const auto inner_value = [&](ValueId value) {
        const auto [at, fresh] = inner.try_emplace(value);
        if (!value)
            return value;
        if (const Tensor& constant = graph[value].facts.constant; fresh && stays_inside(constant)) {
            at->second = function.body.add_constant(constant);
        } else if (fresh && with_weights && constant) {
            at->second = function.body.add_constant(constant, graph[value].name);
        } else if (fresh) {
            at->second = add_parameter(function.body, cat("input_", arguments.size()), graph[value].facts);
            arguments.push_back(value);
        }
        return at->second;
    };
    for (const NodeId id : cone(graph, site.roots, site.matched())) {
        std::vector<ValueId> operands(graph[id].operands.size());
        std::ranges::transform(graph[id].operands, operands.begin(), inner_value);
        const NodeId copy = function.body.add_copy(graph[id], std::move(operands));
        for (std::size_t i = 0; i < graph[id].outputs.size(); ++i) {
            const ValueId output = inner[graph[id].outputs[i]] = function.body[copy].outputs[i];
            function.body[output].facts = graph[graph[id].outputs[i]].facts;
            function.body[output].name = graph[graph[id].outputs[i]].name;
        }
    }
    if (function.body.node_count() == 0)
        fail<Refusal>("there is no matched node to outline");
    for (std::size_t i = 0; i < site.roots.size(); ++i)
        function.body.add_output(inner_value(site.roots[i]), cat("output_", i));

    ir::Node call{.op = op,
                  .outputs = std::vector<ValueId>(site.roots.size()),
                  .callee = share(site.setting, std::move(function))};
    const std::vector<ValueId> outputs = add_node(site, std::move(call), std::move(arguments));
    for (std::size_t i = 0; i < outputs.size(); ++i) { // the same nodes give the same shapes
        ir::Facts& facts = site.graph[outputs[i]].facts;
        facts.kind = graph[site.roots[i]].facts.kind;
        facts.dtype = graph[site.roots[i]].facts.dtype;
        facts.shape = graph[site.roots[i]].facts.shape;
    }
    return Term::value(outputs[0].index);
}

std::shared_ptr<const ir::Function> define_function(Site& site, const core::CustomOp& custom, const ir::Node& call,
                                                    std::span<const ValueId> inputs) {
    const Compiled& rules = *site.setting.rules;
    ir::Function function{.op = custom.op, .body = ir::Graph(custom.op.hash())};
    ir::Graph& body = function.body;
    Site inside{.graph = body, .setting = site.setting, .start = body.checkpoint(), .nesting = site.nesting + 1};
    if (inside.nesting > rules.program.ops.size())
        fail("the op ", quote(custom.op.name()), " is defined by itself");
    if (inside.nesting > max_nesting)
        fail<Refusal>("its ops call each other more than ", max_nesting, " deep");
    inside.shared_work = &site.work();
    inside.calls = site.calls;
    inside.levels = site.levels;
    Scope scope(inside, custom.slot_count);
    Slot slot = 0;
    for (; slot < inputs.size(); ++slot)
        scope[slot] = Term::value(add_parameter(body, custom.inputs[slot], site.graph[inputs[slot]].facts).index);

    const NodeId reader = body.add_copy(call, {});
    for (const core::Parameter& attribute : custom.attributes) {
        scope[slot++] = read_attribute(body, rules.program, reader, attribute.name);
        if (attribute.fallback.is(Term::Kind::absent))
            function.required.push_back(attribute.name);
        write_attribute(site, custom.op, attribute.name, attribute.fallback, function.defaults);
    }
    body.remove(reader);

    const auto index = static_cast<std::size_t>(&custom - rules.program.ops.data());
    const Term result = rules.code.ops.empty() ? evaluate(*custom.body, scope) : rules.code.ops[index](scope);
    body.add_output({result.as_value()}, "result");
    body.remove_dead();
    return share(site.setting, std::move(function));
}

} // namespace reweave::matching
