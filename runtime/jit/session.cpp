#include <reweave/session.hpp>

#include "api/access.hpp"
#include "io/io.hpp"
#include "io/tensor_io.hpp"
#include "jit/engine.hpp"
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
    State(ir::Model model, const SessionOptions& options) {
        for (const ir::ValueId id : model.graph.inputs()) {
            const ir::Value& input = model.graph[id];
            inputs.push_back(port_of(input.name, input));
            const ir::ValueId copy = declared.add_input(input.name, input.facts);
            declared[copy].fallback = input.fallback;
        }
        for (const ir::Graph::Output& output : model.graph.outputs())
            outputs.push_back(port_of(output.name, model.graph[output.value]));
        engine.emplace(std::move(model),
                       fusion::Options{fusion::host_machine(options.threads), options.fusion, options.numerics});
    }

    /// Only the inputs, for checking feeds.
    ir::Graph declared;
    std::vector<Port> inputs, outputs;
    std::optional<jit::Engine> engine;
    Feeds bound;
    std::mutex mutex;
};

Session::Session(const std::string& path, const SessionOptions& options)
    : state_(std::make_unique<State>(io::load(path), options)) {}

Session::Session(std::span<const std::byte> bytes, const SessionOptions& options)
    : state_(std::make_unique<State>(io::load_bytes(bytes), options)) {}

Session::Session(const Model& model, const SessionOptions& options)
    : state_(std::make_unique<State>(internal(model), options)) {}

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
    if (std::none_of(inputs().begin(), inputs().end(), [&](const Port& port) { return port.name == name; }))
        fail("the model has no input ", quote(name));
    const std::scoped_lock lock(state_->mutex);
    state_->bound[std::string(name)] = std::move(tensor);
}

std::vector<Tensor> Session::run(const Feeds& feeds) {
    const std::scoped_lock lock(state_->mutex);
    Feeds all = feeds;
    all.insert(state_->bound.begin(), state_->bound.end());
    for (const auto& [name, tensor] : all)
        if (!tensor)
            fail("input ", quote(name), " is given no tensor");
    return state_->engine->run(io::bind_feeds(state_->declared, all));
}

} // namespace reweave
