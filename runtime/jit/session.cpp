#include <reweave/session.hpp>

#include "api/access.hpp"
#include "io/io.hpp"
#include "io/tensor_io.hpp"
#include "io/weights.hpp"
#include "jit/peak.hpp"
#include "jit/routine.hpp"
#include "support/text.hpp"

#include <algorithm>
#include <array>

namespace reweave {
namespace {

constexpr std::array<std::string_view, 3> fusion_names{"none", "classic", "full"};

Port port_of(const std::string& name, const ir::Value& value) {
    Port port{name, value.facts.dtype, {}, static_cast<bool>(value.fallback)};
    if (value.facts.shape.has_rank()) {
        port.shape.emplace();
        for (const ir::Dim& dim : value.facts.shape.dims())
            port.shape->push_back(dim.is_known() ? dim.value() : -1);
    }
    return port;
}

} // namespace

std::string_view to_string(Fusion fusion) {
    return fusion_names.at(static_cast<std::size_t>(fusion));
}

std::optional<Fusion> parse_fusion(std::string_view name) {
    const auto* found = std::find(fusion_names.begin(), fusion_names.end(), name);
    return found == fusion_names.end() ? std::nullopt
                                       : std::optional(static_cast<Fusion>(found - fusion_names.begin()));
}

struct Session::State {
    State(ir::Model model, const SessionOptions& options)
        : context({fusion::host_machine(options.threads), options.fusion, options.numerics}) {
        io::require_intact(model);
        for (const ir::ValueId id : model.graph.inputs()) {
            ir::Value& input = model.graph[id];
            if (input.fallback && io::is_mapped(input.fallback.owner())) // the file may change
                input.fallback = Tensor::copy(input.fallback.dtype(), input.fallback.shape(), input.fallback.bytes());
            slots.emplace(input.name, inputs.size());
            inputs.push_back(port_of(input.name, input));
            declared.push_back({.name = input.name, .facts = input.facts, .fallback = input.fallback});
            bound.push_back(input.fallback);
        }
        for (const ir::Graph::Output& output : model.graph.outputs())
            outputs.push_back(port_of(output.name, model.graph[output.value]));
        routine = jit::open_routine(std::move(model), context);
    }

    [[nodiscard]] std::size_t slot_of(std::string_view name) const {
        const auto found = slots.find(name);
        if (found == slots.end())
            fail("the model has no input ", quote(name), "; its inputs are ",
                 join(inputs, ", ", [](const Port& port) { return quote(port.name); }));
        return found->second;
    }

    jit::Context context;
    std::vector<Port> inputs, outputs;
    std::vector<ir::Value> declared;
    std::map<std::string, std::size_t, std::less<>> slots;
    std::unique_ptr<jit::Routine> routine;
    /// For each input, what it is when a run gives nothing.
    std::vector<Tensor> bound;
    std::mutex binding;
};

Session::Session(const std::string& path, const SessionOptions& options)
    : state_(std::make_unique<State>(io::load(path), options)) {}

Session::Session(std::span<const std::byte> bytes, const SessionOptions& options)
    : state_(std::make_unique<State>(io::load_bytes(bytes), options)) {}

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_unique<State>(internal(model), options)) {}

Session::Session(Model&& model, const SessionOptions& options)
    : state_(std::make_unique<State>(std::move(detail::Access::internal(model)), options)) {}

Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const std::vector<Port>& Session::inputs() const {
    return state_->inputs;
}

const std::vector<Port>& Session::outputs() const {
    return state_->outputs;
}

void Session::bind(std::string_view name, Tensor tensor) {
    const std::size_t slot = state_->slot_of(name);
    const std::scoped_lock lock(state_->binding);
    state_->bound[slot] = std::move(tensor);
}

std::vector<Tensor> Session::run(const Feeds& feeds) {
    return run(feeds, {});
}

std::vector<Tensor> Session::run(const Feeds& feeds, const RunOptions& options) {
    std::vector<Tensor> tensors(inputs().size());
    for (const auto& [name, tensor] : feeds)
        if (tensors[state_->slot_of(name)] = tensor; !tensor)
            fail("input ", quote(name), " is given no tensor");
    return run_in_order(tensors, options);
}

std::vector<Tensor> Session::run_in_order(std::span<const Tensor> tensors, const RunOptions& options) {
    if (tensors.size() != inputs().size())
        fail("the model has ", inputs().size(), " inputs, not ", tensors.size());
    std::vector<ops::Datum> data(tensors.size());
    for (std::size_t slot = 0; slot < data.size(); ++slot) {
        Tensor& tensor = data[slot].tensor = tensors[slot];
        if (!tensor) {
            const std::scoped_lock lock(state_->binding);
            tensor = state_->bound[slot];
        }
        io::check_feed(state_->declared[slot], tensor);
    }
    data = state_->routine->run(data, {{.poll = options.poll ? &options.poll : nullptr}, options.profile});
    std::vector<Tensor> results(data.size());
    for (std::size_t slot = 0; slot < data.size(); ++slot)
        if (results[slot] = std::move(data[slot].tensor); !results[slot])
            fail<Unsupported>("unsupported: output ", quote(outputs()[slot].name), " is not a tensor");
    return results;
}

Statistics Session::statistics() const {
    const std::scoped_lock lock(state_->context.compiling);
    Statistics statistics = state_->context.statistics;
    statistics.weight_bytes = state_->context.weights.bytes();
    return statistics;
}

Peak Session::measure_peak() {
    return jit::measure_peak(state_->context);
}

} // namespace reweave
