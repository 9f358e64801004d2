#include "jit/engine.hpp"

#include "fusion/lower.hpp"
#include "fusion/partition.hpp"
#include "fusion/prepare.hpp"
#include "ops/evaluate.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <utility>

namespace reweave::jit {
namespace {

using fusion::Int;
using ops::Datum;

/// An input with no more elements than this is compiled in, if shapes depend on it.
constexpr std::size_t most_shaping_elements = 32;
/// A nested graph is interpreted if it is deeper than this, or once its shapes have changed this
/// often: a loop whose state grows would otherwise compile in every iteration.
constexpr int deepest = 32;
constexpr std::size_t most_nested_compilations = 16;

bool is_same(const ir::Facts& a, const ir::Facts& b) {
    if (a.dtype != b.dtype || a.shape != b.shape || !a.constant != !b.constant)
        return false;
    return !a.constant || a.constant.bytes().data() == b.constant.bytes().data() || a.constant == b.constant;
}

bool is_plain_tensor(const ir::Facts& facts) {
    return facts.kind == ir::Facts::Kind::tensor && is_plain(facts.dtype);
}

void note_interpreted(const ir::Graph& graph, ir::NodeId id, double milliseconds, Trace* trace) {
    if (trace == nullptr)
        return;
    const std::string name = to_string(graph[id].op);
    trace->interpreted.insert(name);
    trace->kernels.push_back({{name}, "interpreted", 0, 0, milliseconds});
}

bool is_true(const Tensor& condition) {
    if (condition.size() != 1)
        fail("a condition has ", condition.size(), " elements, not 1");
    return condition.int_at(0) != 0;
}

/// The tensors of one shape, along a new first axis.
Tensor stack(const std::vector<Tensor>& rows) {
    fusion::Dims shape = rows[0].shape();
    shape.insert(shape.begin(), static_cast<Int>(rows.size()));
    Tensor whole = Tensor::zeros(rows[0].dtype(), shape);
    auto next = whole.mutable_bytes().begin();
    for (const Tensor& row : rows) {
        if (row.shape() != rows[0].shape())
            fail("a Loop's scan output changes its shape from ", list_text(rows[0].shape()), " to ",
                 list_text(row.shape()));
        next = std::copy(row.bytes().begin(), row.bytes().end(), next);
    }
    return whole;
}

/// ONNX's `Loop`, for at least one iteration.
std::vector<Tensor> run_loop(Engine& body, const ir::Node& node, std::vector<Tensor> state, Trace* trace) {
    const Int trips = state[0] ? state[0].int_at(0) : std::numeric_limits<Int>::max();

    const std::size_t carried = node.inputs().size() - 2;
    const auto as_input = [&](std::size_t slot, DType type, Int value) { // a scalar, or one element of any rank
        const ir::Facts& declared = body.graph()[body.graph().inputs()[slot]].facts;
        return Tensor::from_ints(type, fusion::Dims(declared.shape.rank(), 1), {&value, 1});
    };
    std::vector<std::vector<Tensor>> scans(node.outputs.size() - carried);
    for (Int trip = 0; trip < trips && (trip == 0 || is_true(state[1])); ++trip) {
        state[0] = as_input(0, DType::i64, trip);
        state[1] = as_input(1, DType::boolean, 1);
        const std::vector<Tensor> results = body.run(state, trace);
        std::copy_n(results.begin(), carried + 1, state.begin() + 1);
        for (std::size_t scan = 0; scan < scans.size(); ++scan) {
            const Tensor& row = results[1 + carried + scan];
            scans[scan].push_back(Tensor::copy(row.dtype(), row.shape(), row.bytes()));
        }
    }
    std::vector<Tensor> outputs(state.begin() + 2, state.begin() + 2 + static_cast<Int>(carried));
    for (const std::vector<Tensor>& rows : scans)
        outputs.push_back(stack(rows));
    return outputs;
}

} // namespace

class Engine::Variant {
  public:
    Variant(ir::Model model, std::vector<ir::Facts> signature, const Engine& engine)
        : signature_(std::move(signature)), engine_(engine) {
        Context& context = engine.context();
        fusion::specialise(model, signature_, context.options);
        fusion::Partition parts = fusion::partition(model.graph);
        graph_ = std::move(model.graph);
        middle_ = std::move(parts.middle);
        release_constants();
        fusion::Plan plan = make_plan(lower(parts.head.graph, context.options), context.options);
        for (const fusion::FusionGroup& group : plan.groups)
            if (plan.program[group.root()].kind == fusion::Kind::external)
                fusion::require_supported(parts.head.graph, plan.program[group.root()].node);
        executable_ = std::make_unique<Executable>(std::move(parts.head.graph), std::move(plan), context);
        if (!parts.tail.outputs.empty())
            rest_ = nested(std::move(parts.tail.graph));
        head_ = {std::move(parts.head.inputs), std::move(parts.head.outputs)};
        tail_ = {std::move(parts.tail.inputs), std::move(parts.tail.outputs)};
    }

    [[nodiscard]] bool fits(const std::vector<ir::Facts>& signature) const {
        return std::equal(signature.begin(), signature.end(), signature_.begin(), is_same);
    }

    std::vector<Tensor> run(std::span<const Tensor> inputs, Trace* trace) {
        Data data;
        for (std::size_t slot = 0; slot < inputs.size(); ++slot)
            data[graph_.inputs()[slot]].tensor = inputs[slot];
        keep(data, head_.outputs, executable_->run(tensors(data, head_.inputs), trace));
        for (const ir::NodeId node : middle_)
            if (!run_control_flow(data, node, trace))
                interpret(data, node, trace);
        if (rest_)
            keep(data, tail_.outputs, rest_->run(tensors(data, tail_.inputs), trace));
        std::vector<Tensor> outputs;
        for (const ir::Graph::Output& output : graph_.outputs()) {
            const Tensor tensor = datum(data, output.value).tensor;
            if (!tensor)
                fail<Unsupported>("unsupported: output ", quote(output.name), " is not a tensor");
            // The caller may write to a result, so it must share nothing with an input or a constant.
            const bool is_own =
                std::find(head_.outputs.begin(), head_.outputs.end(), output.value) != head_.outputs.end();
            outputs.push_back(is_own || !is_plain(tensor.dtype())
                                  ? tensor
                                  : Tensor::copy(tensor.dtype(), tensor.shape(), tensor.bytes()));
        }
        return outputs;
    }

  private:
    using Data = std::map<ir::ValueId, Datum>;
    struct Ports {
        std::vector<ir::ValueId> inputs, outputs;
    };

    /// The head and the tail have copies of their own.
    void release_constants() {
        std::set<ir::ValueId> needed;
        for (const ir::NodeId node : middle_)
            needed.insert(graph_[node].operands.begin(), graph_[node].operands.end());
        for (ir::ValueId value{0}; value.index < graph_.value_limit(); ++value.index)
            if (!graph_[value].is_output() && !needed.contains(value))
                graph_[value].facts.constant = Tensor();
    }

    [[nodiscard]] std::unique_ptr<Engine> nested(ir::Graph graph) const {
        return std::unique_ptr<Engine>(new Engine(std::move(graph), engine_));
    }

    [[nodiscard]] Datum datum(const Data& data, ir::ValueId value) const {
        const auto found = data.find(value);
        return found != data.end() ? found->second : value ? Datum{graph_[value].facts.constant} : Datum();
    }

    [[nodiscard]] std::vector<Tensor> tensors(const Data& data, std::span<const ir::ValueId> values) const {
        std::vector<Tensor> result;
        for (const ir::ValueId value : values)
            result.push_back(datum(data, value).tensor);
        return result;
    }

    static void keep(Data& data, std::span<const ir::ValueId> values, std::vector<Tensor> results) {
        for (std::size_t slot = 0; slot < values.size(); ++slot)
            data[values[slot]].tensor = std::move(results[slot]);
    }

    void interpret(Data& data, ir::NodeId id, Trace* trace) const {
        const Stopwatch watch;
        std::vector<Datum> operands;
        for (const ir::ValueId operand : graph_[id].operands)
            operands.push_back(datum(data, operand));
        std::vector<Datum> results = ops::evaluate(graph_, id, operands);
        for (std::size_t slot = 0; slot < results.size() && slot < graph_[id].outputs.size(); ++slot)
            data[graph_[id].outputs[slot]] = std::move(results[slot]);
        note_interpreted(graph_, id, watch.milliseconds(), trace);
    }

    Engine& body(ir::NodeId id, std::string_view attribute) {
        const auto& bodies = graph_[id].bodies;
        const auto found =
            std::find_if(bodies.begin(), bodies.end(), [&](const ir::Body& b) { return b.attribute == attribute; });
        std::unique_ptr<Engine>& engine = bodies_[&*found];
        if (!engine)
            engine = nested(fusion::close_body(found->graph));
        return *engine;
    }

    /// Runs an `If` or a `Loop` on plain tensors through compiled bodies. False for any other node.
    bool run_control_flow(Data& data, ir::NodeId id, Trace* trace) {
        const ir::Node& node = graph_[id];
        const auto plain = [&](ir::ValueId value) { return !value || is_plain_tensor(graph_[value].facts); };
        if (node.bodies.empty() || !std::all_of(node.operands.begin(), node.operands.end(), plain) ||
            !std::all_of(node.outputs.begin(), node.outputs.end(), plain))
            return false;
        const std::vector<Tensor> operands = tensors(data, node.operands);
        if (node.op.is("If")) {
            Engine& branch = body(id, is_true(operands[0]) ? "then_branch" : "else_branch");
            keep(data, node.outputs, branch.run(std::span(operands).subspan(1), trace));
            return true;
        }
        // The reference engine has the rules for a loop that never starts, or has no end of its own.
        if (!node.op.is("Loop") || node.inputs().size() < 2 || (!operands[0] && !operands[1]) ||
            (operands[0] && (operands[0].size() != 1 || operands[0].int_at(0) < 1)) ||
            (operands[1] && !is_true(operands[1])))
            return false;
        keep(data, node.outputs, run_loop(body(id, "body"), node, operands, trace));
        return true;
    }

    std::vector<ir::Facts> signature_;
    const Engine& engine_;
    ir::Graph graph_;
    Ports head_, tail_;
    std::vector<ir::NodeId> middle_;
    std::unique_ptr<Executable> executable_;
    std::unique_ptr<Engine> rest_;
    std::map<const ir::Body*, std::unique_ptr<Engine>> bodies_;
};

Engine::Engine(ir::Model model, const fusion::Options& options)
    : model_(std::move(model)), context_(std::make_shared<Context>(options)) {
    const Stopwatch watch;
    fusion::simplify(model_, options);
    inspect_inputs();
    context_->compile_milliseconds += watch.milliseconds();
}

Engine::Engine(ir::Graph graph, const Engine& outer)
    : model_{std::move(graph), outer.model_.ir_version, outer.model_.opsets}, context_(outer.context_),
      depth_(outer.depth_ + 1), is_fixed_(false) {
    inspect_inputs();
}

Engine::~Engine() = default;

void Engine::inspect_inputs() {
    const ir::Graph& graph = model_.graph;
    shaping_ = fusion::shaping_inputs(graph);
    for (std::size_t slot = 0; slot < shaping_.size(); ++slot) {
        const ir::Value& input = graph[graph.inputs()[slot]];
        fallbacks_.push_back(input.fallback);
        is_fixed_ = is_fixed_ && !shaping_[slot] && !input.fallback && input.facts.shape.is_static();
    }
}

std::vector<ir::Facts> Engine::signature(std::span<const Tensor> inputs) const {
    std::vector<ir::Facts> result;
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
        const Tensor& input = inputs[slot];
        result.push_back(ir::Facts::tensor(input.dtype(), ir::Shape::of(input.shape())));
        if (const Tensor& fallback = fallbacks_[slot];
            fallback && fallback.bytes().data() == input.bytes().data() && fallback.shape() == input.shape())
            result.back().constant = fallback;
        else if (shaping_[slot] && input.size() <= most_shaping_elements && is_plain(input.dtype()))
            result.back().constant = Tensor::copy(input.dtype(), input.shape(), input.bytes());
    }
    return result;
}

std::vector<Tensor> Engine::run(std::span<const Tensor> inputs, Trace* trace) {
    if (failure_)
        std::rethrow_exception(failure_);
    std::vector<ir::Facts> wanted = signature(inputs);
    const auto found =
        std::find_if(variants_.begin(), variants_.end(), [&](const auto& variant) { return variant->fits(wanted); });
    if (found != variants_.end()) {
        std::rotate(variants_.begin(), found, found + 1);
        return variants_[0]->run(inputs, trace);
    }
    if (depth_ > deepest || (depth_ > 0 && compilations_ >= most_nested_compilations)) {
        for (const ir::NodeId node : model_.graph.order())
            note_interpreted(model_.graph, node, 0, trace);
        return ops::evaluate(model_.graph, inputs);
    }
    const Stopwatch watch;
    ++compilations_;
    if (variants_.size() == most_variants)
        variants_.pop_back();
    try {
        ir::Model model{is_fixed_ ? std::exchange(model_.graph, {}) : model_.graph, model_.ir_version, model_.opsets};
        variants_.insert(variants_.begin(), std::make_unique<Variant>(std::move(model), std::move(wanted), *this));
    } catch (...) {
        if (is_fixed_)
            failure_ = std::current_exception();
        throw;
    }
    context_->compile_milliseconds += watch.milliseconds();
    return variants_[0]->run(inputs, trace);
}

} // namespace reweave::jit
