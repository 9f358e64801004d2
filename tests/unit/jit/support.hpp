// Building small models, and comparing the generated kernels with the reference engine.
#pragma once

#include "jit/engine.hpp"
#include "ops/evaluate.hpp"
#include "ops/infer.hpp"
#include "schema/schema.hpp"
#include "support/hash.hpp"

#include <reweave/session.hpp>

#include <catch2/catch_test_macros.hpp>

#include <cmath>

namespace reweave::test {

using fusion::Dims;
using fusion::Int;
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
    ValueId weights(const Dims& shape, double scale = 1) { return model.graph.add_constant(noise(shape, scale)); }
    ValueId list(const Dims& values) { return model.graph.add_constant(Tensor::list(values)); }
    ValueId op(const char* name, std::vector<ValueId> inputs, ir::Attributes attributes = {}) {
        return ops::emit(model.graph, ir::Op(name), std::move(inputs), std::move(attributes));
    }
    /// With a bias, and padded to keep the size at stride 1.
    ValueId conv(ValueId x, Int outputs, const Dims& kernel, Int stride = 1, Int groups = 1, Int dilation = 1) {
        Dims filter{outputs, shape(x)[1] / groups}, pads;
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

    ir::Model model;
    std::vector<Tensor> feeds;

  private:
    std::uint64_t state_;
};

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

/// This machine at each vector width that it can run.
inline std::vector<fusion::Machine> machines(int threads) {
    std::vector<fusion::Machine> result;
    const Int widest = fusion::host_machine().lanes;
    for (const auto& [isa, lanes] : {std::pair{"avx512", 16}, {"avx2", 8}, {"sse", 4}, {"neon", 4}})
        if (lanes <= widest)
            result.push_back(fusion::host_machine(threads, isa));
    return result;
}

} // namespace reweave::test
