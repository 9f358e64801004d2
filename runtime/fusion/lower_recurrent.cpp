// RNN, GRU and LSTM: one product for the inputs of all steps, then an anchor that walks through time.
#include "fusion/lowering.hpp"
#include "ops/arrays.hpp"
#include "ops/recurrent.hpp"

#include <algorithm>
#include <limits>

namespace reweave::fusion {
namespace {

using Cell = Recurrence::Cell;

std::optional<Recurrence::Activation> compiled(const ops::Activation& given) {
    if (given.op == "Sigmoid" || given.op == "Tanh")
        return Recurrence::Activation{given.op == "Tanh" ? Scalar::tanh : Scalar::sigmoid};
    if (given.op == "Relu")
        return Recurrence::Activation{Scalar::at_least, 1, 0, std::numeric_limits<float>::infinity()};
    if (given.op == "HardSigmoid")
        return Recurrence::Activation{Scalar::at_least, given.real("alpha"), given.real("beta"), 1};
    return std::nullopt;
}

/// Nothing for an activation that is not compiled, or that differs between the directions.
std::optional<Recurrence> recurrence_of(const Lowering& in, Int gates, Int directions) {
    Recurrence form;
    const bool multiplies_first = in.attributes.get_int("linear_before_reset", 0) != 0;
    form.cell = gates == 4   ? Cell::long_short_term
                : gates == 1 ? Cell::plain
                             : (multiplies_first ? Cell::gated_after_product : Cell::gated);
    const std::size_t each = std::max<Int>(gates - 1, 1);
    const std::vector<ops::Activation> functions = ops::activations(in.attributes, each, directions);
    for (std::size_t i = 0; i < each * directions; ++i) {
        const auto function = compiled(functions[i]);
        if (!function || (i >= each && *function != form.activations[i - each]))
            return std::nullopt;
        form.activations.push_back(*function);
    }
    form.clip = in.attributes.get_float("clip", 0);
    form.reverses = in.attributes.get_string("direction", "forward") != "forward";
    form.has_lengths = in.has(4);
    form.has_peepholes = in.has(7);
    form.couples_gates = in.attributes.get_int("input_forget", 0) != 0;
    return form;
}

/// The parts of the biases, [directions, 2, gates, H]: that of the inputs, and that of the state.
TensorId bias_part(Lowering& in, const Sizes& shape, Int part) {
    const TensorId all = in.program.reshape(in.in(3), {shape[0], 2, shape[1], shape[2]});
    return in.program.reshape(in.program.slice(all, {0, part, 0, 0}, Dims(4, 1), {shape[0], 1, shape[1], shape[2]}),
                              shape);
}

/// In ONNX's layout, [directions, gates * H, inputs], and perhaps a factor for each row.
struct Weights {
    TensorId values, scales = no_tensor;
};

bool lower_steps(Lowering& in, Weights of_inputs, Weights of_hidden) {
    if (in.type() != DType::f32)
        return false;
    Program& program = in.program;
    const Dims weights = numbers_of(program[of_inputs.values].shape);
    const Int directions = weights[0], hidden = program[of_hidden.values].columns().value(),
              gates = weights[1] / hidden;
    std::optional<Recurrence> form = recurrence_of(in, gates, directions);
    if (!form)
        return false;
    form->has_scales = of_hidden.scales != no_tensor;
    const bool batch_first = in.attributes.get_int("layout", 0) != 0;
    const auto time_first = [&](TensorId tensor) {
        return batch_first ? program.transpose(tensor, {1, 0, 2}) : tensor;
    };
    const TensorId x = time_first(in.in(0)), zero = in.number(0, DType::f32);
    const Size steps = program[x].shape[0], batch = program[x].shape[1];

    // Only a GRU that resets after its product must keep a bias apart: the last gate's.
    const Sizes by_gate{directions, gates, hidden};
    TensorId inputs = multiply(
        program, x, program.transpose(program.reshape(of_inputs.values, {product(by_gate), weights[2]}), {1, 0}));
    if (of_inputs.scales != no_tensor)
        inputs = program.map(Scalar::mul, {inputs, program.reshape(of_inputs.scales, {product(by_gate)})});
    TensorId extra = in.has(7) ? program.reshape(in.in(7), {directions, 3, hidden}) : zero;
    if (in.has(3)) {
        TensorId of_state = bias_part(in, by_gate, 1);
        if (form->cell == Cell::gated_after_product) {
            extra = of_state;
            const TensorId joins = program.map(Scalar::less, {in.positions(by_gate, 1), in.number(2, DType::i64)});
            of_state = program.map(Scalar::select, {joins, of_state, zero});
        }
        const TensorId bias = program.map(Scalar::add, {bias_part(in, by_gate, 0), of_state});
        inputs = program.map(Scalar::add, {inputs, program.reshape(bias, {product(by_gate)})});
    }
    const Sizes state{directions, batch, hidden};
    const auto first = [&](std::size_t input) {
        return in.has(input) ? program.fit(time_first(in.in(input)), state) : program.broadcast(zero, state);
    };
    const TensorId lengths = in.has(4) ? program.cast(program.fit(in.in(4), {batch}), DType::i64) : zero;
    const TensorId planes = program.add(
        {.kind = Kind::recurrent,
         .shape = {steps + Int{Recurrence::planes}, directions, batch, hidden},
         .operands = {program.reshape(inputs, {steps, batch, directions, gates, hidden}),
                      program.transpose(program.reshape(of_hidden.values, {directions, gates, hidden, hidden}),
                                        {0, 1, 3, 2}),
                      first(5), first(6), lengths, program.broadcast(extra, {directions, 3, hidden}),
                      form->has_scales ? program.reshape(of_hidden.scales, by_gate) : zero},
         .recurrence = *form});

    const auto part = [&](const Size& start, const Size& count) {
        return program.slice(planes, {start, 0, 0, 0}, Dims(4, 1), {count, directions, batch, hidden});
    };
    if (in.is_used(0))
        in.give(batch_first ? program.transpose(part(0, steps), {2, 0, 1, 3}) : part(0, steps));
    for (std::size_t output = 1; output < in.node.outputs.size(); ++output) {
        if (!in.is_used(output))
            continue;
        // ONNX leaves the last state of an empty sequence open; ONNX Runtime gives zeros.
        const TensorId length =
            in.has(4) ? program.reshape(lengths, {batch, 1}) : program.list(DType::i64, {}, {steps});
        const TensorId last =
            program.reshape(part(steps + Int{output == 1 ? Recurrence::hidden : Recurrence::memory}, 1), state);
        in.give(time_first(program.map(Scalar::select, {program.cast(length, DType::boolean), last, zero})), output);
    }
    return true;
}

bool recurrent(Lowering& in) {
    return lower_steps(in, {in.in(1)}, {in.in(2)});
}

/// The codes of input 1 or 2 of a `DynamicQuantizeLSTM` have their scales here, and their zeros next.
constexpr std::size_t scales_of(std::size_t input) {
    return 6 + 2 * input;
}

/// Codes less their zeros stay narrow: they are bytes or, failing that, whole numbers that `bf16` holds.
Weights centred_codes(Lowering& in, std::size_t input) {
    const Tensor codes = ops::cast(in.constant(input), DType::i16), scales = in.constant(scales_of(input)),
                 zeros = in.constant(scales_of(input) + 1);
    const Int directions = codes.shape()[0], depth = codes.shape()[1], columns = codes.shape()[2];
    std::vector<std::int16_t> centred;
    std::vector<float> factors;
    centred.reserve(codes.size());
    for (Int row = 0; row < directions * columns; ++row) {
        const Int own = scales.rank() == 1 ? row / columns : row, zero = static_cast<Int>(zeros.double_at(own));
        const std::int16_t* first = &codes.data<std::int16_t>()[row / columns * depth * columns + row % columns];
        factors.push_back(scales.data<float>()[own]);
        for (Int step = 0; step < depth; ++step)
            centred.push_back(static_cast<std::int16_t>(first[step * columns] - zero));
    }
    const auto [least, most] = std::ranges::minmax(centred);
    const DType type = least >= -128 && most <= 127 ? DType::i8 : DType::bf16;
    return {in.program.constant(ops::cast(Tensor::of({directions, columns, depth}, centred), type)),
            in.program.constant(Tensor::of({directions, columns}, factors))};
}

bool coded_lstm(Lowering& in) {
    return lower_steps(in, centred_codes(in, 1), centred_codes(in, 2));
}

} // namespace

bool is_plain_coded_lstm(const ir::Graph& graph, const ir::Node& node) {
    if (node.op != ir::Op("DynamicQuantizeLSTM", "com.microsoft"))
        return false;
    const auto constant = [&](std::size_t input) {
        return node.input(input) ? graph[node.input(input)].facts.constant : Tensor();
    };
    const auto is_plain_matrix = [&](std::size_t input) {
        const Tensor codes = constant(input), scales = constant(scales_of(input)),
                     zeros = constant(scales_of(input) + 1);
        return codes && scales && zeros && codes.rank() == 3 && codes.size() > 0 &&
               (codes.dtype() == DType::i8 || codes.dtype() == DType::u8) && zeros.dtype() == codes.dtype() &&
               scales.dtype() == DType::f32 && zeros.shape() == scales.shape() &&
               (scales.shape() == Dims{codes.shape()[0]} || scales.shape() == Dims{codes.shape()[0], codes.shape()[2]});
    };
    return is_plain_matrix(1) && is_plain_matrix(2);
}

void add_recurrent(Lowerers& table) {
    table.insert({{"RNN", recurrent},
                  {"GRU", recurrent},
                  {"LSTM", recurrent},
                  {"com.microsoft.DynamicQuantizeLSTM", coded_lstm}});
}

} // namespace reweave::fusion
