"""Random programs of what real models are made of: second inputs, indices, products, norms, and loops with a state."""

import numpy as np
import onnx
from graphs import Graph, Value
from onnx import helper
from random_graphs import finished
from random_hazards import Hazards


class Layers(Hazards):
    def steps(self):
        return super().steps() + 4 * [name for name in vars(Layers) if name.startswith("step_")]

    def indices(self, shape, size):
        return self.g.i64(self.g.generator.integers(-size if self.g.opset >= 11 else 0, size, shape))

    def step_second_input(self, x):
        """Its open sizes have names of their own, so it may be the one that broadcasts."""
        other = x.dtype[tuple(self.pick(1, size, size) for size in x.shape[self.rng.randrange(len(x.shape)) :])]
        for axis, dim in enumerate(self.g.inputs[-1].type.tensor_type.shape.dim):
            if self.rng.random() < 0.3:
                dim.dim_param = f"size{dim.dim_value}_{axis}_of_{other.name}"
        return self.g.node(self.pick("Add", "Mul", "Max", "Sub"), *self.rng.sample([x, other], 2))

    def step_gather(self, x):
        axis = self.rng.randrange(len(x.shape))
        if self.rng.random() < 0.5:
            shape = [self.rng.randint(1, size) for size in x.shape]
            return self.g.GatherElements(x, self.indices(shape, x.shape[axis]), axis=axis)
        if self.rng.random() < 0.5:
            return self.g.Gather(x, self.indices([2, self.pick(1, 3)], x.shape[axis]), axis=axis)
        return self.g.GatherND(x, self.indices([3, axis + 1], min(x.shape[: axis + 1])))

    def step_embedding(self, x):
        ids = self.g.Cast(self.g.Greater(x, 0), to=self.pick(self.g.i32, self.g.i64))
        if self.rng.random() < 0.5:
            return self.g.Gather(x.dtype.random(2, self.pick(1, 3, 16)), ids)
        return self.g.OneHot(ids, self.g.i64(3), x.dtype([0, 2]), axis=self.axis(x, 1))

    def step_scatter(self, x):
        """Only a reduction makes a repeated index well defined."""
        how = self.pick({}, *({"reduction": name} for name in ("add", "mul", "max", "min")))
        count = 3 if how else 1
        if self.rng.random() < 0.5:
            return self.g.ScatterND(x, self.indices([count, 1], x.shape[0]), x.dtype.random(count, *x.shape[1:]), **how)
        axis = self.rng.randrange(len(x.shape))
        shape = [count if i == axis else size for i, size in enumerate(x.shape)]
        return self.g.ScatterElements(x, self.indices(shape, x.shape[axis]), x.dtype.random(*shape), axis=axis, **how)

    def step_border(self, x):
        pads = [self.rng.randrange(min(size, 3)) for size in x.shape * 2]
        return self.g.Pad(x, pads, mode=self.pick("reflect", "edge", "wrap" if self.g.opset >= 19 else "edge"))

    def step_strided_slice(self, x):
        axes = self.rng.sample(range(len(x.shape)), self.rng.randint(1, len(x.shape)))
        bounds = [
            self.pick((0, 99, 2), (1, 99, 3), (-1, -99, -1), (-2, 0, -2), (99, -99, -3), (-3, -1, 1)) for _ in axes
        ]
        starts, ends, steps = map(list, zip(*bounds, strict=True))
        return self.g.Slice(x, starts, ends, axes, steps)

    def step_whole_numbers(self, x):
        whole = self.g.Cast(self.g.Clip(x * 3, -99, 99), to=self.pick(self.g.i32, self.g.i64))
        divisor = self.pick(2, 3, -2, 7)
        result = self.pick(
            lambda: whole / divisor * divisor,
            lambda: self.g.Mod(whole, divisor, fmod=self.pick(0, 1)),
            lambda: self.g.Abs(-whole) - self.g.Sign(whole),
            lambda: self.g.BitwiseXor(self.g.BitwiseAnd(whole, divisor), self.g.BitwiseNot(whole)),
        )()
        return self.g.Cast(result, to=x.dtype)

    def step_logic(self, x):
        tests = [self.g.node(self.pick("Less", "GreaterOrEqual", "Equal"), x, self.operand(x)) for _ in range(2)]
        return self.g.Where(self.g.node(self.pick("And", "Or", "Xor"), *tests), self.operand(x), x)

    def step_power(self, x):
        exponent = self.pick(0, 1, 2, 3, 0.5, -1, -0.5, 1.5)
        return self.g.Pow(self.g.Tanh(x) + (0 if exponent in (0, 1, 2, 3) else 2), exponent)

    def step_einsum(self, x):
        letters = "abcde"[: len(x.shape)]
        axis = self.rng.randrange(len(letters))
        result = "".join(self.rng.sample(letters.replace(letters[axis], "z"), len(letters)))
        weights = x.dtype.random(x.shape[axis], 3)
        return self.measured(self.g.Einsum(x, weights, equation=f"{letters},{letters[axis]}z->{result}"))

    def step_product(self, x):
        weights = x.dtype.random(*self.pick([], [1], x.shape[-3:-2]), self.pick(1, 5, 17), x.shape[-2])
        return weights @ x if self.rng.random() < 0.7 else x @ x.dtype.random(x.shape[-1])

    def step_wide_convolution(self, x):
        """Enough channels to fill vectors, then a depthwise or a dense window, and a shortcut."""
        rank, width = len(x.shape) - 2, self.pick(8, 16, 20)
        wide = self.g.Relu(self.g.Conv(x, x.dtype.random(width, x.shape[1], *[1] * rank)))
        group, stride = self.pick(1, 1, 2, width), self.pick(1, 1, 2)
        weights = x.dtype(self.g.generator.normal(0, 0.2, (width, width // group, *[3] * rank)))
        y = self.g.Conv(wide, weights, x.dtype.random(width), group=group, pads=[1] * 2 * rank, strides=[stride] * rank)
        y = y + wide if stride == 1 else y * self.g.Sigmoid(self.g.GlobalAveragePool(y))
        return self.g.Conv(y, x.dtype.random(2, width, *[1] * rank))

    def step_norm(self, x):
        gains = [x.dtype.random(x.shape[1]) for _ in range(2)]
        return self.measured(
            self.pick(
                lambda: self.g.GroupNormalization(x, *gains, num_groups=self.pick(1, x.shape[1]), epsilon=0.1),
                lambda: self.g.RMSNormalization(x, x.dtype.random(x.shape[-1]), epsilon=0.1),
                lambda: self.g.LayerNormalization(x, x.dtype.random(*x.shape[-2:]), axis=-2, epsilon=0.1),
                lambda: self.g.LpNormalization(self.g.Abs(x) + 1, axis=self.axis(x), p=self.pick(1, 2)),
                lambda: self.g.node(self.pick("GlobalAveragePool", "GlobalMaxPool"), x) + x,
            )()
        )

    def step_fused_attention(self, x):
        mask = self.pick(None, x.dtype.random(x.shape[2], x.shape[2]))
        heads = self.g.Concat(x, -x, axis=1) if self.rng.random() < 0.3 else x
        return self.g.Attention(self.g.Tanh(heads), self.g.Tanh(x), self.like(x), mask, is_causal=self.pick(0, 1))

    def step_narrow_floats(self, x):
        narrow = self.pick(onnx.TensorProto.FLOAT16, onnx.TensorProto.FLOAT8E4M3FN, onnx.TensorProto.FLOAT8E5M2)
        return self.g.Cast(self.g.Cast(self.g.Round(self.g.Clip(x, -4, 4)), to=narrow), to=x.dtype)

    def step_integer_product(self, x):
        quantised = self.g.QuantizeLinear(x, self.g.f32(0.25), self.g.u8(128))
        weights = self.g.i8(self.g.generator.integers(-60, 60, (x.shape[-1], self.pick(1, 4, 9))))
        return self.g.Cast(self.g.MatMulInteger(quantised, weights, self.g.u8(128)), to=x.dtype) * 0.01

    def step_loop(self, x):
        """Its state may grow, and its body reads `x` from outside."""
        body, name = Graph(self.g.opset), f"loop{len(self.g.computed)}_"
        body.computed, body.constants = self.g.computed, self.g.constants  # so that no name is used twice
        types = [helper.make_tensor_type_proto(code, []) for code in (onnx.TensorProto.INT64, onnx.TensorProto.BOOL)]
        types.append(helper.make_tensor_type_proto(x.dtype.code, [None] * len(x.shape)))
        turn, go, state = (Value(body, f"{name}{i}", kind) for i, kind in enumerate(types))
        moved = body.Add(body.Mul(state, -1), body.Cast(turn, to=x.dtype))
        after = body.Concat(moved, x, axis=0) if self.rng.random() < 0.5 else body.Max(moved, x)
        inputs = [helper.make_value_info(value.name, value.type) for value in (turn, go, state)]
        outputs = [
            helper.make_value_info(v.name, t) for v, t in zip((body.Identity(go), after), types[1:], strict=True)
        ]
        self.g.computed.append(result := Value(self.g, f"v{len(self.g.computed)}", x.type))
        turns = self.pick(self.g.i64(self.pick(0, 1, 3)), self.g.Gather(self.g.Shape(x), self.g.i64(0)))
        graph = helper.make_graph(body.nodes, name, inputs, outputs)
        operands = [turns.name, self.g.constant(np.array(True)).name, x.name]
        self.g.nodes.append(helper.make_node("Loop", operands, [result.name], body=graph))
        return self.measured(result)


def layers(seed):
    made = Layers(seed)
    for _ in range(made.rng.randint(2, 10)):
        made.grow()
    return finished(made)
