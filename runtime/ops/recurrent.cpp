// RNN, GRU and LSTM: one driver over time and direction, and a step for each kind of cell.
#include "ops/recurrent.hpp"

#include "ops/product.hpp"
#include "schema/schema.hpp"

#include <algorithm>
#include <array>
#include <cctype>

namespace reweave::ops {
namespace {

using I = std::int64_t;

I gate_count(const Site& site) {
    return site.op.is("LSTM") ? 4 : (site.op.is("GRU") ? 3 : 1);
}

/// 0, 1 or 2.
std::size_t direction(const Site& site) {
    return site.choice("direction", {"forward", "reverse", "bidirectional"});
}

void infer_recurrent(const Site& site) {
    const bool batch_first = site.flag("layout");
    const SymDims x = site.dims(0, 3);
    const Dim& time = x[batch_first ? 1 : 0];
    const Dim& batch = x[batch_first ? 0 : 1];
    const Dim passes = direction(site) == 2 ? 2 : 1;
    const Dim hidden =
        site.attributes.has("hidden_size") ? site.attributes.get_int("hidden_size", 0) : site.dims(2, 3)[2];
    const Dim gates = hidden * gate_count(site);
    const SymDims state = batch_first ? SymDims{batch, passes, hidden} : SymDims{passes, batch, hidden};
    site.expect(1, {passes, gates, x[2]});
    site.expect(2, {passes, gates, hidden});
    site.expect(3, {passes, gates * 2});
    site.expect(4, {batch});
    site.expect(5, state);
    site.expect(6, state);
    site.expect(7, {passes, hidden * 3});
    site.set(batch_first ? SymDims{batch, time, passes, hidden} : SymDims{time, passes, batch, hidden});
    site.set(state, 1);
    site.set(state, 2);
}

double recurrent_flops(const Site& site) {
    const SymDims& x = site.shape(0).dims();
    const double steps = x.size() == 3 ? typical_size(x[0]) * typical_size(x[1]) : 32;
    return 2 * steps * (typical_count(site.shape(1)) + typical_count(site.shape(2)));
}

Tensor add(const Tensor& a, const Tensor& b) {
    return compute("Add", {a, b});
}

Tensor multiply(const Tensor& a, const Tensor& b) {
    return compute("Mul", {a, b});
}

Tensor complement(const Tensor& x) {
    return compute("Sub", {Tensor::scalar(x.dtype(), 1), x});
}

/// One direction of a layer. States are [batch, hidden].
class Cell {
  public:
    Cell(const Call& call, I pass, std::span<const Activation> functions)
        : call_(call), pass_(pass), size_(call[2].shape()[2]), functions_(functions) {
        const I gates = gate_count(call) * size_;
        const I batch = call[0].shape()[call.flag("layout") ? 0 : 1];
        input_weights_ = transpose(own(1, 0, {gates, call[1].shape()[2]}), {1, 0});
        const Tensor recurrence = transpose(own(2, 0, {gates, size_}), {1, 0});
        const Tensor bias = own(3, 0, {1, 2 * gates});
        for (I gate = 0; gate < gate_count(call); ++gate) {
            weights_.push_back(part(recurrence, gate));
            biases_.push_back(part(bias, gate + gate_count(call)));
        }
        input_bias_ = slice(bias, 1, 0, gates);
        peepholes_ = own(7, 0, {1, 3 * size_});
        hidden = own(5, call.flag("layout") ? 1 : 0, {batch, size_});
        memory = own(6, call.flag("layout") ? 1 : 0, {batch, size_});
    }

    void step(const Tensor& x) {
        const Tensor inputs = add(matmul(x, input_weights_), input_bias_);
        if (call_.op.is("LSTM"))
            return long_short_term(inputs);
        if (call_.op.is("GRU"))
            return gated(inputs);
        hidden = activate(0, gate(inputs, 0));
    }

    Tensor hidden, memory;

  private:
    /// This direction's part of an input; zeros if it is left out.
    [[nodiscard]] Tensor own(std::size_t i, std::size_t axis, const Ints& shape) const {
        const DType type = accumulator_type(call_.dtype(0));
        return call_.has(i) ? cast(slice(call_[i], axis, pass_, 1), type).reshaped(shape) : Tensor::zeros(type, shape);
    }

    [[nodiscard]] Tensor part(const Tensor& all, I index) const { return slice(all, 1, index * size_, size_); }

    [[nodiscard]] Tensor recur(const Tensor& state, I index) const {
        return add(matmul(state, weights_[index]), biases_[index]);
    }

    [[nodiscard]] Tensor gate(const Tensor& inputs, I index) const {
        return add(part(inputs, index), recur(hidden, index));
    }

    /// An LSTM's third function reads its memory, which is not clipped.
    [[nodiscard]] Tensor activate(std::size_t which, Tensor x) const {
        if (const double limit = call_.attributes.get_float("clip", 0); limit > 0 && which < 2)
            x = compute("Clip", {x, Tensor::scalar(x.dtype(), -limit), Tensor::scalar(x.dtype(), limit)});
        return compute(functions_[which].op, {x}, functions_[which].attributes);
    }

    void gated(const Tensor& inputs) {
        const Tensor update = activate(0, gate(inputs, 0));
        const Tensor reset = activate(0, gate(inputs, 1));
        const Tensor past =
            call_.flag("linear_before_reset") ? multiply(reset, recur(hidden, 2)) : recur(multiply(reset, hidden), 2);
        hidden = add(multiply(complement(update), activate(1, add(part(inputs, 2), past))), multiply(update, hidden));
    }

    void long_short_term(const Tensor& inputs) {
        const auto peeping = [&](I index) {
            return activate(0, add(gate(inputs, index), multiply(part(peepholes_, index), memory)));
        };
        const Tensor admit = peeping(0);
        const Tensor keep = call_.flag("input_forget") ? complement(admit) : peeping(2);
        memory = add(multiply(keep, memory), multiply(admit, activate(1, gate(inputs, 3))));
        hidden = multiply(peeping(1), activate(2, memory));
    }

    const Call& call_;
    I pass_, size_;
    std::span<const Activation> functions_;
    Tensor input_weights_, input_bias_, peepholes_;
    std::vector<Tensor> weights_, biases_;
};

/// Runs a cell over `x`, which is [time, batch, input], and gives [time, batch, hidden]. Past the
/// length of a sequence, its state stays and its output is 0.
Tensor run(Cell& cell, const Tensor& x, const Tensor& lengths, bool reverse) {
    const I time = x.shape()[0];
    const Tensor zero = Tensor::scalar(x.dtype(), 0);
    std::vector<Tensor> outputs(time);
    for (I i = 0; i < time; ++i) {
        const I t = reverse ? time - 1 - i : i;
        const Tensor live = compute("Greater", {lengths, Tensor::of({}, Ints{t})});
        const Tensor hidden = cell.hidden;
        const Tensor memory = cell.memory;
        cell.step(slice(x, 0, t, 1).reshaped({x.shape()[1], x.shape()[2]}));
        outputs[t] = compute("Where", {live, cell.hidden, zero});
        cell.hidden = compute("Where", {live, cell.hidden, hidden});
        cell.memory = compute("Where", {live, cell.memory, memory});
    }
    // ONNX leaves the final state of an empty sequence open; ONNX Runtime gives zeros.
    const Tensor started = cast(lengths, DType::boolean);
    cell.hidden = compute("Where", {started, cell.hidden, zero});
    cell.memory = compute("Where", {started, cell.memory, zero});
    const Ints shape{time, 1, x.shape()[1], cell.hidden.shape()[1]};
    return time == 0 ? Tensor::zeros(x.dtype(), shape) : concatenate(outputs, 0).reshaped(shape);
}

void recurrent(const Call& call) {
    const bool batch_first = call.flag("layout");
    const Tensor x = cast(batch_first ? transpose(call[0], {1, 0, 2}) : call[0], accumulator_type(call.dtype(0)));
    const Ints lengths = call.has(4) ? integers(call[4]) : Ints(x.shape()[1], x.shape()[0]);
    if (std::ranges::any_of(lengths, [&](I length) { return length < 0 || length > x.shape()[0]; }))
        fail("a sequence length is out of range");
    const std::size_t passes = direction(call) == 2 ? 2 : 1;
    const std::size_t each = std::max<I>(1, gate_count(call) - 1);
    const std::vector<Activation> functions = activations(call.attributes, each, passes);
    std::vector<Tensor> outputs, hidden, memory;
    for (std::size_t pass = 0; pass < passes; ++pass) {
        Cell cell(call, static_cast<I>(pass), std::span(functions).subspan(pass * each));
        outputs.push_back(run(cell, x, Tensor::of({x.shape()[1], 1}, lengths), pass == 1 || direction(call) == 1));
        hidden.push_back(cell.hidden);
        memory.push_back(cell.memory);
    }
    const Tensor all = concatenate(outputs, 1);
    call.give(batch_first ? transpose(all, {2, 0, 1, 3}) : all);
    call.give(concatenate(hidden, batch_first ? 1 : 0), 1);
    call.give(concatenate(memory, batch_first ? 1 : 0), 2);
}

} // namespace

float Activation::real(std::string_view name) const {
    const auto& known = schema::find(ir::Op(op))->attributes;
    return attributes.get_float(
        name, std::get<float>(*std::ranges::find(known, name, &schema::AttributeSchema::name)->fallback));
}

std::vector<Activation> activations(const ir::Attributes& attributes, std::size_t each, std::size_t passes) {
    const ir::Attribute* listed = attributes.find("activations");
    ir::Strings names;
    if (listed != nullptr && std::holds_alternative<ir::Strings>(*listed))
        names = std::get<ir::Strings>(*listed);
    else
        for (std::size_t i = 0; i < each * passes; ++i)
            names.emplace_back(each > 1 && i % each == 0 ? "Sigmoid" : "Tanh");
    require(names.size() >= each * passes, "attribute 'activations' is too short");
    constexpr std::array<std::string_view, 9> known{"Relu", "Tanh",      "Sigmoid",         "Softsign",   "Softplus",
                                                    "Elu",  "LeakyRelu", "ThresholdedRelu", "HardSigmoid"};
    const ir::Floats alphas = attributes.get_floats("activation_alpha");
    const ir::Floats betas = attributes.get_floats("activation_beta");
    std::vector<Activation> all(names.size());
    for (std::size_t i = 0, alpha = 0, beta = 0; i < names.size(); ++i) {
        const auto lower = [](unsigned char letter) { return std::tolower(letter); };
        const auto is_named = [&](std::string_view name) {
            return std::ranges::equal(name, names[i], {}, lower, lower);
        };
        const auto kind = std::ranges::find_if(known, is_named) - known.begin();
        if (kind == std::ssize(known))
            fail<Unsupported>("unsupported activation ", quote(names[i]));
        all[i].op = known[kind];
        if (kind >= 5 && alpha < alphas.size())
            all[i].attributes.set("alpha", alphas[alpha++]);
        if (kind == 8 && beta < betas.size())
            all[i].attributes.set("beta", betas[beta++]);
    }
    return all;
}

Family recurrent_operators() {
    return {
        {"RNN", many_to_many, shapes_only, infer_recurrent, recurrent, recurrent_flops},
        {"GRU", many_to_many, shapes_only, infer_recurrent, recurrent, recurrent_flops},
        {"LSTM", many_to_many, shapes_only, infer_recurrent, recurrent, recurrent_flops},
    };
}

} // namespace reweave::ops
