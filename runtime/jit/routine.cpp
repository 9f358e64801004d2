#include "jit/routine.hpp"

#include "fusion/sizing.hpp"
#include "jit/control.hpp"
#include "ops/infer.hpp"
#include "support/stopwatch.hpp"
#include "support/text.hpp"

#include <algorithm>

namespace reweave::jit {
namespace {

using fusion::Shaping;
using ir::Facts;
using ops::Datum;

/// An input with no more elements than this is compiled in, if an axis or a scale is read from it.
constexpr std::size_t most_shaping_elements = 32;

bool is_same(const Facts& a, const Facts& b) {
    if (a.kind != b.kind || a.dtype != b.dtype || a.shape != b.shape || !a.constant != !b.constant)
        return false;
    return !a.constant || a.constant.bytes().data() == b.constant.bytes().data() || a.constant == b.constant;
}

bool is_default(const Facts& declared, const Tensor& tensor) {
    return declared.constant && declared.constant.bytes().data() == tensor.bytes().data() &&
           declared.constant.shape() == tensor.shape();
}

/// Whether one plan is certain to serve every run.
bool is_fixed(const ir::Graph& graph) {
    const auto is_static = [&](ir::ValueId value) {
        return !graph[value].is_used() || (graph[value].facts.shape.is_static() && !graph[value].fallback);
    };
    return std::ranges::all_of(graph.inputs(), is_static) && std::ranges::all_of(graph.order(), [&](ir::NodeId id) {
               return graph[id].bodies.empty() && std::ranges::all_of(graph[id].outputs, is_static);
           });
}

/// Packs the weights that `compile` asks for, also if it fails, since those of other code may be among them.
template <class Compile> auto compiling(Context& context, const Compile& compile) {
    const Stopwatch watch;
    decltype(compile()) compiled;
    std::exception_ptr failure;
    try {
        compiled = compile();
    } catch (...) {
        failure = std::current_exception();
    }
    context.weights.commit(context.pool);
    context.statistics.compile_milliseconds += watch.milliseconds();
    ++context.statistics.compilations;
    if (failure)
        std::rethrow_exception(failure);
    return compiled;
}

} // namespace

class Routine::Variant {
  public:
    /// One that cannot be had has no tables, and fits no input.
    Variant(ir::Graph graph, std::vector<Facts> inputs, bool cautious, Context& context, int depth)
        : signature(std::move(inputs)), is_cautious(cautious), context_(context) {
        std::vector<fusion::Control> controls;
        try {
            fusion::PlannedGraph planned = plan_graph({std::move(graph), context.ir_version, context.opsets}, signature,
                                                      context.options, cautious);
            if (context.vet)
                context.vet(planned);
            tables_ = make_tables(planned, context.weights, context.pool);
            has_guesses = planned.plan.program.symbols.has_guesses() || !planned.controls.empty();
            controls = std::move(planned.controls);
            if (depth == 0) {
                context.statistics.nodes = planned.nodes;
                context.statistics.flops = planned.flops;
                context.statistics.bytes = planned.bytes;
            }
        } catch (const fusion::TooGeneral& error) {
            refusal_ = error.what();
        }
        for (fusion::Control& control : controls)
            controls_.emplace_back(std::move(control), context, depth + 1);
    }

    std::vector<Datum> run(std::span<const Datum> inputs, const Call& call) {
        if (!tables_)
            throw Misfit(cat("unsupported sizes: ", refusal_), true);
        std::unique_ptr<Workspace> workspace;
        if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
            workspace = std::move(idle_.back());
            idle_.pop_back();
        }
        const auto give_back = [this](Workspace* used) {
            std::unique_ptr<Workspace> owned(used);
            const std::scoped_lock lock(mutex_);
            idle_.push_back(std::move(owned));
        };
        const std::unique_ptr<Workspace, decltype(give_back)> borrowed(
            (workspace ? std::move(workspace) : std::make_unique<Workspace>(*tables_, context_)).release(), give_back);
        return borrowed->run(inputs, call,
                             [this](std::size_t index, const std::vector<Datum>& operands, const Call& inner) {
                                 return controls_[index].run(operands, inner);
                             });
    }

    const std::vector<Facts> signature;
    const bool is_cautious;
    /// Whether an input that it does not take may still be valid.
    bool has_guesses = true;

  private:
    Context& context_;
    std::optional<Tables> tables_;
    std::string refusal_;
    std::vector<CompiledControl> controls_;
    std::mutex mutex_;
    /// One for each run that was ever under way at once.
    std::vector<std::unique_ptr<Workspace>> idle_;
};

Routine::Routine(ir::Graph graph, Context& context, int depth) : context_(context), depth_(depth) {
    const std::vector<Shaping> shaping = fusion::shaping_values(graph);
    std::vector<Facts> declared;
    bool is_complete = true, may_vary = context.shapes_are_hints;
    for (const ir::ValueId id : graph.inputs()) {
        const ir::Value& value = graph[id];
        const Input& input =
            inputs_.emplace_back(Input{depth == 0 ? fusion::declared_input(value) : value.facts,
                                       depth == 0 ? shaping[id.index] : Shaping::none, value.is_used()});
        const Facts& facts = declared.emplace_back(input.declared);
        const bool is_vague =
            facts.kind == Facts::Kind::tensor && (!facts.shape.has_rank() || facts.dtype == DType::undefined);
        const bool is_structure = input.shaping == Shaping::structure && !facts.constant && facts.shape.rank() <= 1;
        is_complete = is_complete && !(input.is_used && (is_vague || is_structure));
        may_vary = may_vary || value.fallback;
    }
    if (is_complete && is_fixed(graph) && !may_vary) {
        general_ = std::make_shared<Variant>(std::move(graph), std::move(declared), true, context, depth);
        return;
    }
    graph_.emplace(graph, context.weights);
    try {
        if (is_complete)
            general_ = std::make_shared<Variant>(std::move(graph), std::move(declared), false, context, depth);
    } catch (const TypeError&) { // NOLINT(bugprone-empty-catch): a guess may be at fault, and a body may never run
    }
    if (general_ && !general_->has_guesses && !may_vary && depth == 0)
        graph_.reset();
}

Routine::~Routine() = default;

bool Routine::is_compiled_in(const Input& input, const Tensor& tensor, Fixing fixing) const {
    if (input.shaping == Shaping::none || tensor.size() > most_shaping_elements || !is_plain(tensor.dtype()))
        return false;
    if (input.shaping == Shaping::structure)
        return tensor.rank() <= 1 || fixing == Fixing::all;
    return fixing == Fixing::all ||
           (fixing == Fixing::small && std::ranges::any_of(tensor.to_ints(), [](Int element) { return element <= 1; }));
}

bool Routine::fits_declared(std::span<const Datum> inputs) const {
    const auto agrees = [](const fusion::Size& size, Int actual) { return !size.is_known() || size == actual; };
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
        const Facts& declared = inputs_[slot].declared;
        const Tensor& tensor = inputs[slot].tensor;
        if (!inputs_[slot].is_used || declared.kind != Facts::Kind::tensor)
            continue;
        if (!tensor || tensor.dtype() != declared.dtype || (declared.constant && !is_default(declared, tensor)) ||
            !std::ranges::equal(declared.shape.dims(), tensor.shape(), agrees))
            return false;
    }
    return true;
}

std::vector<Facts> Routine::signature(std::span<const Datum> inputs, Fixing fixing) const {
    std::vector<Facts> all(inputs.size());
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
        const Input& input = inputs_[slot];
        const Tensor& tensor = inputs[slot].tensor;
        if (!input.is_used || !tensor || (input.declared.kind == Facts::Kind::other && !is_plain(tensor.dtype()))) {
            all[slot] = {inputs[slot].sequence ? Facts::Kind::sequence : Facts::Kind::other, input.declared.dtype};
        } else if (is_default(input.declared, tensor)) {
            all[slot] = input.declared;
        } else if (is_compiled_in(input, tensor, fixing)) {
            all[slot] = Facts::of(Tensor::copy(tensor.dtype(), tensor.shape(), tensor.bytes()));
        } else {
            fusion::Sizes shape = fusion::sizes_of(tensor.shape());
            const fusion::Sizes& declared = input.declared.shape.dims();
            for (std::size_t axis = 0; axis < shape.size(); ++axis) {
                const bool is_declared = declared.size() == shape.size() && declared[axis] == shape[axis];
                if (!is_declared &&
                    (fixing == Fixing::declared || (fixing == Fixing::small && shape[axis].value() > 1)))
                    shape[axis] = fusion::open_size();
            }
            all[slot] = Facts::tensor(tensor.dtype(), std::move(shape));
        }
    }
    return all;
}

// Inference alone finds most invalid inputs, and needs no weight to be unpacked.
void Routine::require_valid(std::span<const Datum> inputs) const {
    ir::Graph graph = graph_->outline();
    for (std::size_t slot = 0; slot < inputs.size(); ++slot) {
        Facts& facts = graph[graph.inputs()[slot]].facts;
        if (const Tensor& tensor = inputs[slot].tensor; tensor && facts.kind == Facts::Kind::tensor) {
            facts.dtype = tensor.dtype();
            facts.shape = ir::Shape::of(tensor.shape());
            facts.elements = nullptr;
        }
    }
    ops::infer(graph);
}

std::shared_ptr<Routine::Variant> Routine::variant_for(std::span<const Datum> inputs, Fixing fixing, bool cautious) {
    std::vector<Facts> wanted = signature(inputs, fixing);
    const std::scoped_lock lock(context_.compiling);
    const auto found = std::ranges::find_if(variants_, [&](const std::shared_ptr<Variant>& variant) {
        return variant->is_cautious == cautious && std::ranges::equal(variant->signature, wanted, is_same);
    });
    if (found != variants_.end()) {
        variants_.splice(variants_.begin(), variants_, found);
        return variants_.front();
    }
    require_valid(inputs);
    std::shared_ptr<Variant> variant = compiling(context_, [&]() -> std::shared_ptr<Variant> {
        try {
            return std::make_shared<Variant>(graph_->wake(context_.weights), std::move(wanted), cautious, context_,
                                             depth_);
        } catch (const TypeError&) { // a guess may be at fault
            if (fixing == Fixing::all && cautious)
                throw;
            return nullptr;
        }
    });
    if (variant && variants_.emplace_front(variant) && variants_.size() > most_variants)
        variants_.pop_back();
    return variant;
}

std::vector<Datum> Routine::run(std::span<const Datum> inputs, const Call& call) {
    const std::size_t noted = call.profile != nullptr ? call.profile->kernels.size() : 0;
    Fixing fixing = Fixing::declared;
    bool cautious = false;
    // Each round fixes more or guesses less, so there are at most four.
    for (bool is_general = general_ && fits_declared(inputs);; is_general = false) {
        if (!is_general && !graph_)
            fail("an input of a body does not have the type or the shape that was inferred for it");
        const std::shared_ptr<Variant> other = is_general ? nullptr : variant_for(inputs, fixing, cautious);
        Variant* const variant = is_general ? general_.get() : other.get();
        bool is_late = false;
        try {
            if (variant != nullptr)
                return variant->run(inputs, call);
        } catch (const Misfit& misfit) {
            if (!graph_ || (fixing == Fixing::all && cautious))
                fail(misfit.what());
            is_late = misfit.is_late;
        }
        if (call.profile != nullptr)
            call.profile->kernels.resize(noted);
        const bool reads_sizes =
            std::ranges::any_of(inputs_, [](const Input& input) { return input.shaping == Shaping::sizes; });
        if (!cautious && (fixing == Fixing::all || (is_late && !(reads_sizes && fixing == Fixing::declared))))
            cautious = true;
        else
            fixing = fixing == Fixing::declared ? Fixing::small : Fixing::all;
    }
}

std::unique_ptr<Routine> open_routine(ir::Model model, Context& context) {
    const std::scoped_lock lock(context.compiling);
    return compiling(context, [&] {
        fusion::normalise(model);
        context.ir_version = model.ir_version;
        context.opsets = model.opsets;
        context.options.shares_weights |= !is_fixed(model.graph);
        return std::make_unique<Routine>(std::move(model.graph), context);
    });
}

} // namespace reweave::jit
