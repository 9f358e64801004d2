// The interface that ONNX Runtime loads: a factory, a provider for each session, and a kernel for each region.
#include "provider/claims.hpp"
#include "support/text.hpp"
#include "tools/driver/rules.hpp"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <ranges>

namespace reweave::provider {
namespace {

constexpr const char* name = "ReweaveExecutionProvider";

/// No exception may cross into ONNX Runtime. After `ORT_EP_FAIL` its Python package would quietly use another provider.
template <class Action> OrtStatus* guarded(const Action& action) noexcept {
    try {
        action();
        return nullptr;
    } catch (const std::exception& error) {
        return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
    }
}

class Kernel : public OrtNodeComputeInfo {
  public:
    Kernel(std::shared_ptr<Engine> engine, Claim claim, const Ort::ConstNode& node)
        : OrtNodeComputeInfo{ORT_API_VERSION, create_state, compute, [](OrtNodeComputeInfo*, void*) {}},
          engine_(std::move(engine)), routine_(std::move(claim.routine)),
          inputs_(places(claim.inputs, node.GetInputs())), outputs_(places(claim.outputs, node.GetOutputs())) {}

  private:
    static std::vector<std::size_t> places(const std::vector<std::string>& names,
                                           const std::vector<Ort::ConstValueInfo>& ports) {
        std::map<std::string, std::size_t, std::less<>> numbers;
        for (const Ort::ConstValueInfo& port : ports)
            numbers.emplace(port.GetName(), numbers.size());
        std::vector<std::size_t> found;
        found.reserve(names.size());
        for (const std::string& each : names)
            found.push_back(numbers.at(each));
        return found;
    }

    static OrtStatus* create_state(OrtNodeComputeInfo* /*self*/, OrtNodeComputeContext* /*context*/, void** state) {
        *state = nullptr;
        return nullptr;
    }

    static OrtStatus* compute(OrtNodeComputeInfo* self, void* /*state*/, OrtKernelContext* context) {
        return guarded([&] { static_cast<const Kernel*>(self)->run(Ort::KernelContext(context)); });
    }

    void run(const Ort::KernelContext& context) const {
        std::vector<ops::Datum> inputs;
        inputs.reserve(inputs_.size());
        for (const std::size_t input : inputs_)
            inputs.push_back({borrowed(context.GetInput(input))});
        const auto target = [&](std::size_t output, const Tensor::Dims& shape) {
            Ort::UnownedValue value = context.GetOutput(outputs_[output], shape);
            return std::span(static_cast<std::byte*>(value.GetTensorMutableRawData()), value.GetTensorSizeInBytes());
        };
        // A caller may bind an output to an input's memory, which is then written only when all has been read.
        const auto place = [&](std::size_t output, const Tensor::Dims& shape) {
            const std::span<std::byte> own = target(output, shape);
            const auto overlaps = [&](const ops::Datum& input) {
                const std::span<const std::byte> other = input.tensor.bytes();
                return std::less<>()(own.data(), other.data() + other.size()) &&
                       std::less<>()(other.data(), own.data() + own.size());
            };
            return std::ranges::any_of(inputs, overlaps) ? nullptr : own.data();
        };
        const std::vector<ops::Datum> results = routine_->run(inputs, {.place = place});
        for (std::size_t output = 0; output < results.size(); ++output) {
            const Tensor& result = results[output].tensor;
            if (std::byte* const start = target(output, result.shape()).data(); start != result.bytes().data())
                std::ranges::copy(result.bytes(), start);
        }
        if (engine_->is_shared)
            engine_->context.pool.rest();
    }

    std::shared_ptr<Engine> engine_;
    std::unique_ptr<jit::Routine> routine_;
    /// Where the routine's inputs and outputs stand among the node's.
    std::vector<std::size_t> inputs_, outputs_;
};

std::shared_ptr<Engine> engine_for(const Ort::ConstSessionOptions& session) {
    const auto option = [&](std::string_view key, const char* fallback) {
        return session.GetConfigEntryOrDefault(cat("ep.reweaveexecutionprovider.", key).c_str(), fallback);
    };
    if (session.GetConfigEntryOrDefault("ep.context_enable", "0") == "1")
        fail(name, " cannot write an EPContext model; it keeps its compiled kernels in a cache of its own");
    const std::string count = option("threads", "0"), level = option("numerics", "rounding"),
                      paths = option("rules", "");
    int threads = 0;
    if (const char* end = count.data() + count.size();
        std::from_chars(count.data(), end, threads) != std::from_chars_result{end, std::errc()})
        fail("the option 'threads' of ", name, " is a number, not ", quote(count));
    const std::optional<Numerics> numerics = parse_numerics(level);
    if (!numerics)
        fail("the option 'numerics' of ", name, " is exact, rounding, fast or lossy, not ", quote(level));
    std::vector<matching::Compiled> rules;
    for (const auto path : std::views::split(paths, ':'))
        rules.push_back(driver::load_rules({path.begin(), path.end()}).compiled);
    auto engine = std::make_shared<Engine>(fusion::Options{fusion::host_machine(threads), Fusion::full, *numerics},
                                           std::move(rules));
    for (const matching::Compiled& set : engine->rules)
        for (const core::Parameter& parameter : set.program.parameters)
            if (const std::string value = option("param." + parameter.name, ""); !value.empty())
                engine->parameters[parameter.name] = value;
    return engine;
}

class Provider : public OrtEp {
  public:
    Provider(const OrtSessionOptions* options, const OrtLogger* logger)
        : OrtEp{ORT_API_VERSION}, engine_(engine_for(Ort::ConstSessionOptions(options))), logger_(logger) {
        GetName = [](const OrtEp*) noexcept { return name; };
        GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
            return guarded([&] { static_cast<Provider*>(self)->take(graph, support); });
        };
        Compile = [](OrtEp* self, const OrtGraph**, const OrtNode** nodes, std::size_t count,
                     OrtNodeComputeInfo** kernels, OrtNode**) noexcept {
            return guarded([&] {
                for (std::size_t i = 0; i < count; ++i)
                    kernels[i] = static_cast<Provider*>(self)->kernel_for(Ort::ConstNode(nodes[i])).release();
            });
        };
        ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, std::size_t count) noexcept {
            for (OrtNodeComputeInfo* kernel : std::span(kernels, count))
                std::default_delete<Kernel>()(static_cast<Kernel*>(kernel));
        };
    }

  private:
    void take(const OrtGraph* graph, OrtEpGraphSupportInfo* support) {
        Offer offer(graph);
        claims_ = claim(offer, *engine_, [&](const std::string& text) {
            ORT_CXX_LOG(logger_, ORT_LOGGING_LEVEL_INFO, cat("Reweave ", text).c_str());
        });
        const OrtNodeFusionOptions options{ORT_API_VERSION, true};
        for (const Claim& each : claims_) {
            std::vector<const OrtNode*> nodes;
            for (const std::size_t node : each.nodes)
                nodes.push_back(offer.nodes()[node].source);
            Ort::ThrowOnError(
                Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(), nodes.size(), &options));
        }
    }

    std::unique_ptr<Kernel> kernel_for(const Ort::ConstNode& node) {
        const std::string output = node.GetOutputs().at(0).GetName();
        const auto found = std::ranges::find_if(
            claims_, [&](const Claim& each) { return std::ranges::count(each.outputs, output) > 0; });
        if (found == claims_.end())
            fail<InternalError>(name, " is asked to compile what it has not claimed: ", quote(output));
        if (!found->fault.empty())
            fail(name, " cannot apply its rules: ", found->fault);
        return std::make_unique<Kernel>(engine_, std::move(*found), node);
    }

    std::shared_ptr<Engine> engine_;
    Ort::Logger logger_;
    /// Of the graph that was offered last. Each is compiled before the next is offered.
    std::vector<Claim> claims_;
};

OrtStatus* list_devices(OrtEpFactory* factory, const OrtHardwareDevice* const* devices, std::size_t count,
                        OrtEpDevice** taken, std::size_t room, std::size_t* found) noexcept {
    *found = 0;
    for (const OrtHardwareDevice* device : std::span(devices, count))
        if (room > 0 && Ort::GetApi().HardwareDevice_Type(device) == OrtHardwareDeviceType_CPU)
            return Ort::GetEpApi().CreateEpDevice(factory, device, nullptr, nullptr, &taken[(*found)++]);
    return nullptr;
}

std::unique_ptr<OrtEpFactory> make_factory() {
    auto factory = std::make_unique<OrtEpFactory>(OrtEpFactory{ORT_API_VERSION});
    factory->GetName = [](const OrtEpFactory*) noexcept { return name; };
    factory->GetVendor = [](const OrtEpFactory*) noexcept { return "Reweave"; };
    factory->GetVendorId = [](const OrtEpFactory*) noexcept { return std::uint32_t{0}; };
    factory->GetVersion = [](const OrtEpFactory*) noexcept { return REWEAVE_VERSION; };
    factory->GetSupportedDevices = list_devices;
    factory->CreateEp = [](OrtEpFactory*, const OrtHardwareDevice* const*, const OrtKeyValuePairs* const*, std::size_t,
                           const OrtSessionOptions* options, const OrtLogger* logger, OrtEp** provider) noexcept {
        return guarded([&] { *provider = std::make_unique<Provider>(options, logger).release(); });
    };
    factory->ReleaseEp = [](OrtEpFactory*, OrtEp* provider) noexcept {
        std::default_delete<Provider>()(static_cast<Provider*>(provider));
    };
    // It works in ONNX Runtime's own memory.
    factory->CreateAllocator = [](OrtEpFactory*, const OrtMemoryInfo*, const OrtKeyValuePairs*,
                                  OrtAllocator** allocator) noexcept { return guarded([&] { *allocator = nullptr; }); };
    factory->ReleaseAllocator = [](OrtEpFactory*, OrtAllocator*) noexcept {};
    factory->CreateDataTransfer = [](OrtEpFactory*, OrtDataTransferImpl** transfer) noexcept {
        return guarded([&] { *transfer = nullptr; });
    };
    factory->IsStreamAware = [](const OrtEpFactory*) noexcept { return false; };
    return factory;
}

} // namespace
} // namespace reweave::provider

// NOLINTBEGIN(readability-identifier-naming): ONNX Runtime looks for these names

extern "C" [[gnu::visibility("default")]] OrtStatus* CreateEpFactories(const char* /*name*/, const OrtApiBase* base,
                                                                       const OrtLogger* /*logger*/,
                                                                       OrtEpFactory** factories, std::size_t room,
                                                                       std::size_t* count) {
    const OrtApi* api = base->GetApi(ORT_API_VERSION);
    if (api == nullptr)
        return base->GetApi(1)->CreateStatus(ORT_FAIL, "ReweaveExecutionProvider needs a newer ONNX Runtime");
    Ort::InitApi(api);
    return reweave::provider::guarded([&] {
        for (*count = 0; *count < std::min<std::size_t>(room, 1); ++*count)
            factories[*count] = reweave::provider::make_factory().release();
    });
}

extern "C" [[gnu::visibility("default")]] OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
    std::default_delete<OrtEpFactory>()(factory);
    return nullptr;
}

// NOLINTEND(readability-identifier-naming)
