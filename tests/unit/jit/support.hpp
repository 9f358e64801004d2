// Building small models, and comparing the generated kernels with the reference engine.
#pragma once

#include "io/io.hpp"
#include "jit/routine.hpp"
#include "ops/evaluate.hpp"
#include "ops/infer.hpp"
#include "schema/schema.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

#include <reweave/session.hpp>

#include <catch2/catch_test_macros.hpp>

#include <algorithm>
#include <cmath>

namespace reweave::test {

using fusion::Dims;
using fusion::Int;
using fusion::Size;
using fusion::Sizes;
using ir::ValueId;

/// A model under construction, with seeded inputs and weights.
class Net {
  public:
    explicit Net(std::uint64_t seed = 0) : state_(seed) { model.set_opset("", schema::newest_opset()); }

    /// From `low` to `high`, both included.
    Int pick(Int low, Int high) {
        state_ = mix(state_, 1);
        return low + static_cast<Int>(state_ % static_cast<std::uint64_t>(high - low + 1));
    }
    Tensor noise(const Dims& shape, double scale = 1) {
        Tensor tensor = Tensor::zeros(DType::f32, shape);
        for (float& element : tensor.mutable_data<float>())
            element = static_cast<float>(scale * static_cast<double>(pick(-1000, 1000)) / 1000);
        return tensor;
    }
    ValueId input(Tensor tensor) {
        const ir::Facts facts = ir::Facts::tensor(tensor.dtype(), ir::Shape::of(tensor.shape()));
        feeds.push_back(std::move(tensor));
        return model.graph.add_input("x" + std::to_string(feeds.size()), facts);
    }
    ValueId input(const Dims& shape) { return input(noise(shape)); }
    /// One whose sizes may be the symbols `a`, `b`, `c` and so on. It has no entry in `feeds`.
    ValueId open_input(const Sizes& shape, DType type = DType::f32) {
        return model.graph.add_input("x" + std::to_string(model.graph.inputs().size()), ir::Facts::tensor(type, shape));
    }
    /// For every input, with `a` as `sizes[0]`, `b` as `sizes[1]`, and so on.
    std::vector<Tensor> feeds_for(const Dims& sizes) {
        std::vector<Tensor> all;
        for (const ValueId input : model.graph.inputs()) {
            Dims numbers;
            for (const Size& size : dims(input))
                numbers.push_back(
                    substitute(size, [&](std::string_view name) { return sizes.at(name[0] - 'a'); }).value());
            Tensor& tensor = all.emplace_back(noise(numbers));
            if (const DType type = model.graph[input].facts.dtype; type != DType::f32) {
                Dims bits(tensor.size());
                std::ranges::generate(bits, [&] { return std::min<Int>(pick(0, 3), 1); });
                tensor = Tensor::from_ints(type, numbers, bits);
            }
        }
        return all;
    }
    ValueId weights(const Dims& shape, double scale = 1) { return model.graph.add_constant(noise(shape, scale)); }
    ValueId list(const Dims& values) { return model.graph.add_constant(Tensor::list(values)); }
    ValueId op(const char* name, std::vector<ValueId> inputs, ir::Attributes attributes = {}) {
        return ops::emit(model.graph, ir::Op(name), std::move(inputs), std::move(attributes));
    }
    /// With a bias, and padded to keep the size at stride 1.
    ValueId conv(ValueId x, Int outputs, const Dims& kernel, Int stride = 1, Int groups = 1, Int dilation = 1) {
        Dims filter{outputs, dims(x)[1].value() / groups}, pads;
        for (const Int size : kernel)
            filter.push_back(size);
        for (std::size_t i = 0; i < 2 * kernel.size(); ++i)
            pads.push_back(kernel[i % kernel.size()] / 2 * dilation);
        const double scale = 2 / std::sqrt(static_cast<double>(fusion::product(filter)) / static_cast<double>(outputs));
        return op("Conv", {x, weights(filter, scale), weights({outputs})},
                  {{"pads", pads},
                   {"strides", Dims(kernel.size(), stride)},
                   {"dilations", Dims(kernel.size(), dilation)},
                   {"group", groups}});
    }
    void output(ValueId value) { model.graph.add_output(value, "y" + std::to_string(model.graph.outputs().size())); }
    [[nodiscard]] Dims shape(ValueId value) const { return model.graph[value].facts.shape.sizes(); }
    [[nodiscard]] Sizes dims(ValueId value) const { return model.graph[value].facts.shape.dims(); }

    ir::Model model;
    std::vector<Tensor> feeds;

  private:
    std::uint64_t state_;
};

inline Size symbol(int number) {
    return Size::symbol(std::string(1, static_cast<char>('a' + number)));
}

inline ir::Model parse(const std::string& graph, int opset = 23) {
    return io::parse_text(R"(<ir_version: 10, opset_import: ["" : )" + std::to_string(opset) + "]> " + graph);
}

/// A session for any machine.
class Engine {
  public:
    Engine(ir::Model model, const fusion::Options& options)
        : context(options), routine_(jit::open_routine(std::move(model), context)) {}

    std::vector<Tensor> run(std::span<const Tensor> feeds, Profile* profile = nullptr) {
        std::vector<ops::Datum> inputs;
        for (const Tensor& feed : feeds)
            inputs.push_back({feed});
        std::vector<Tensor> outputs;
        for (const ops::Datum& output : routine_->run(inputs, {.profile = profile}))
            outputs.push_back(output.tensor);
        return outputs;
    }

    jit::Context context;

  private:
    std::unique_ptr<jit::Routine> routine_;
};

inline bool has_method(const Profile& profile, std::string_view method) {
    return std::ranges::any_of(profile.kernels, [&](const Profile::Kernel& kernel) {
        return kernel.method.find(method) != std::string::npos;
    });
}

/// Floats within `tolerance` of the largest finite magnitude in their tensor; all else equal.
inline void require_close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected,
                          double tolerance = 1e-4) {
    REQUIRE(actual.size() == expected.size());
    for (std::size_t output = 0; output < actual.size(); ++output) {
        REQUIRE(actual[output].shape() == expected[output].shape());
        REQUIRE(actual[output].dtype() == expected[output].dtype());
        if (!is_float(actual[output].dtype())) {
            REQUIRE(actual[output].to_ints() == expected[output].to_ints());
            continue;
        }
        const std::vector<double> got = actual[output].to_doubles(), want = expected[output].to_doubles();
        double scale = 0.01;
        for (const double value : want)
            scale = std::isfinite(value) ? std::max(scale, std::abs(value)) : scale;
        for (std::size_t i = 0; i < got.size(); ++i)
            if (got[i] != want[i] && !(std::isnan(got[i]) && std::isnan(want[i])) &&
                !(std::abs(got[i] - want[i]) <= tolerance * scale))
                FAIL("output " << output << ", element " << i << ": " << got[i] << ", not " << want[i]);
    }
}

/// This machine at each vector width that it can run, and then those that it can simulate.
inline std::vector<fusion::Machine> machines(int threads) {
    std::vector<fusion::Machine> result;
    const Int widest = fusion::host_machine().lanes;
    for (const auto& [isa, lanes] : {std::pair{"avx512", 16}, {"avx2", 8}, {"sse", 4}, {"neon", 4}})
        if (lanes <= widest)
            result.push_back(fusion::host_machine(threads, isa));
    const fusion::Machine own = fusion::host_machine(threads);
    if (own.dot == fusion::Dot::quads)
        result.push_back(own);
    if (own.isa == "avx2")
        for (const char* isa : {"simulated-avx512", "simulated-avx512-vnni", "simulated-avx2-vnni"})
            result.push_back(fusion::host_machine(threads, isa));
    return result;
}

/// Runs one compilation of the net at each of `sizes`, beside the reference engine. Nothing may be interpreted.
inline Profile compare_sizes(Net& net, const fusion::Options& options, const std::vector<Dims>& sizes,
                             double tolerance = 1e-4) {
    Engine engine(net.model, options);
    Profile profile;
    for (const Dims& each : sizes) {
        INFO(options.machine.isa << ", " << options.machine.threads << " threads, sizes " << join(each));
        const std::vector<Tensor> feeds = net.feeds_for(each);
        require_close(engine.run(feeds, &profile), ops::evaluate(net.model.graph, feeds), tolerance);
    }
    CHECK(engine.context.statistics.compilations == 1);
    CHECK(join(profile.interpreted).empty());
    return profile;
}

} // namespace reweave::test
