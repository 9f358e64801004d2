"""Random programs of the kinds on which optimisers go wrong, and the forms in which files hold them.

The kinds: attributes that mean the same in several spellings; steps, epsilons and guards; empty tensors and computed
sizes; channels-last regions; quantised pairs; sequences; the edges of operators; bodies, functions and old encodings.
"""

import math
import random

import numpy as np
import onnx
from harness import oracle, random_feeds
from onnx import helper, numpy_helper
from random_graphs import Program, finished

FAR = 2**63 - 1


class Hazards(Program):
    def pick(self, *options):
        return self.rng.choice(options)

    def number(self, x):
        return x.dtype(self.pick(0.1, 0.3, 0.5, 0.7, 1, 2, 3, 7, 10, 255, -1, -0.1))

    def like(self, x):
        return self.rng.choice([v for v in self.values if v.shape == x.shape and v.dtype == x.dtype] or [x])

    def measured(self, value):
        """With the shape that it has when run, where ONNX's inference cannot tell."""
        graph = helper.make_graph(
            self.g.nodes, "part", self.g.inputs, [onnx.ValueInfoProto(name=value.name)], self.g.constants.values()
        )
        model = helper.make_model(graph, opset_imports=self.g.imports(), ir_version=10)
        value.assume(oracle(model, random_feeds(model))[0].shape)
        return value

    def window(self, x, pools=False):
        """The attributes of a window, in any of their spellings."""
        rank = len(x.shape) - 2
        given = {"kernel_shape": [self.rng.randint(1, 3) for _ in range(rank)]}
        if self.rng.random() < 0.5:
            given["strides"] = [self.rng.randint(1, 2) for _ in range(rank)]
        if self.rng.random() < 0.5:
            given["auto_pad"] = self.pick("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
        else:
            given["pads"] = [self.rng.randrange(size) for size in given["kernel_shape"] * 2]
            given |= self.pick({}, {}, {"ceil_mode": 1} if pools else {"dilations": [2] * rank})
        return given

    # Rounding

    def step_scale_and_step(self, x):
        for _ in range(self.rng.randint(2, 4)):
            other = self.number(x)
            x = self.pick(lambda a, b: a * b, lambda a, b: a / b, lambda a, b: a + b, lambda a, b: b - a)(x, other)
        if self.rng.random() < 0.3:
            return self.g.Cast(self.g.Cast(self.g.Clip(x, -9999, 9999), to=self.g.i32), to=x.dtype)
        return self.g.node(self.pick("Floor", "Ceil", "Round", "Sign"), x)

    def step_compare(self, x):
        factor = self.number(x)
        test = self.g.node(self.pick("Less", "Greater", "Equal"), x * factor + self.like(x) * factor, self.operand(x))
        test = self.g.Not(test) if self.rng.random() < 0.3 else test
        return self.g.Where(test, x, self.operand(x)) if self.rng.random() < 0.5 else self.masked(x, test)

    def masked(self, x, test):
        mask = self.g.Cast(test, to=x.dtype)
        return self.pick(lambda v: v, self.g.Relu, lambda v: v + 1, lambda v: v - x * mask)(x * mask) * mask

    def step_epsilon(self, x):
        share = self.g.Clip(x, 0, 1)
        epsilon = x.dtype(self.pick(1e-12, 1e-8, 1e-6, 1e-3))
        rest = self.pick(lambda: 1 - share + epsilon, lambda: epsilon + (1 - share), lambda: -share + 1 + epsilon)()
        return self.g.Log(rest) if self.rng.random() < 0.7 else self.g.Sqrt(rest)

    def step_guarded(self, x):
        squashed = self.g.node(self.pick("Tanh", "Sigmoid", "Erf", "Sin", "Softsign"), x * self.pick(1, 4, 9))
        return self.g.Sqrt(1 - self.g.Abs(self.g.Clip(squashed, self.pick(-1, 0), 1)))

    def step_exponentials(self, x):
        a, b = (self.g.Clip(v * 20, -60, 60) for v in (x, self.g.ReduceMax(x, [self.axis(x)])))
        return self.g.Tanh(self.g.Exp(b) * self.g.Exp(-b) * self.g.Exp(a) * self.g.Exp(-a))

    # The edges of operators

    def step_activation(self, x):
        op, given = self.pick(
            ("Celu", {"alpha": self.pick(-1.0, -2.0, 0.5)}),
            ("Elu", {"alpha": self.pick(-1.0, 2.0)}),
            ("LeakyRelu", {"alpha": self.pick(-1.0, 0.1, 2.0)}),
            ("HardSigmoid", {"alpha": self.pick(-0.5, 1 / 6), "beta": 0.5}),
            ("Gelu", {"approximate": self.pick("none", "tanh")}),
            *[(name, {}) for name in ("HardSwish", "Softplus", "Mish", "Selu", "Tanh", "ThresholdedRelu")],
        )
        return self.g.node(op, x, **given)

    def step_odd_clip(self, x):
        x = self.pick(lambda v: v, self.g.Relu, lambda v: self.g.Clip(v, None, 2))(x)
        return self.g.Clip(x, self.pick(None, None, -math.inf, -3, 0), self.pick(None, math.inf, -1, 0, 6))

    def step_casts(self, x):
        narrow = self.pick(self.g.i8, self.g.u8, self.g.i64, self.g.bool, self.g.i32)
        whole = self.g.Cast(self.g.Clip(x, 0, 100), to=narrow)
        return self.g.Cast(self.g.Cast(whole, to=self.pick(self.g.i32, self.g.bool, self.g.f64)), to=x.dtype)

    def step_quantised(self, x):
        step, zero = self.g.f32(self.pick(0.25, 0.03)), self.pick(self.g.i8, self.g.u8)(self.pick(0, 3))
        pairs = [self.g.DequantizeLinear(self.g.QuantizeLinear(x, step, zero), step, zero) for _ in range(2)]
        return self.step_unary(pairs[0]) + pairs[1]

    def step_spelt_window(self, x):
        x = self.step_pad(x) if self.rng.random() < 0.4 else x
        if self.rng.random() < 0.5:
            op = self.pick("MaxPool", "AveragePool")
            counts = {"count_include_pad": self.pick(0, 1)} if op == "AveragePool" else {}
            return self.measured(self.g.node(op, x, **self.window(x, pools=True), **counts))
        given, op = self.window(x), self.pick("Conv", "Conv", "ConvTranspose")
        weights = x.dtype.random(x.shape[1], x.shape[1], *given["kernel_shape"])
        return self.measured(self.g.node(op, x, weights, self.pick(None, x.dtype.random(x.shape[1])), **given))

    def step_crop(self, x):
        return self.g.Pad(x, [self.pick(0, 0, 1, -1 if size > 2 else 0) for size in x.shape * 2])

    def step_count(self, x):
        mask = self.g.Cast(self.g.Greater(x, 2), to=x.dtype)
        ones = x.dtype(np.ones([x.shape[1]] * 2 + [3] * (len(x.shape) - 2)))
        return self.g.Sign(self.g.Conv(mask, ones, pads=[1] * (2 * len(x.shape) - 4)))

    def step_any_reduction(self, x):
        op = self.pick("ReduceMin", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSumExp", "ReduceMean")
        op = op if x.dtype.numpy.kind == "f" else "ReduceMin"  # ONNX does not say how integers round there
        axes = self.rng.sample(range(len(x.shape)), self.rng.randint(1, len(x.shape)))
        return x - self.g.node(op, x, self.pick(None, axes, [axis - len(x.shape) for axis in axes]))

    def step_choice(self, x):
        if self.rng.random() < 0.5:
            return self.g.Cast(self.g.node(self.pick("ArgMax", "ArgMin"), x, axis=self.axis(x)), to=x.dtype) + x
        return self.g.TopK(x, [1], axis=self.axis(x), outputs=2)[0]

    def step_along_an_axis(self, x):
        return self.pick(
            lambda: self.g.LogSoftmax(x, axis=self.axis(x)),
            lambda: self.g.CumSum(x, self.g.i64(self.axis(x)), reverse=self.pick(0, 1), exclusive=self.pick(0, 1)),
            lambda: self.g.Gather(x, self.pick([0], [-1, 0], self.g.i64(-1)), axis=self.axis(x)),
            lambda: self.g.Tile(x, [self.pick(1, 1, 2) for _ in x.shape]),
            lambda: self.g.Trilu(x, self.g.i64(self.pick(-1, 0, 1)), upper=self.pick(0, 1)),
            lambda: self.g.PRelu(x, x.dtype.random(x.shape[-1])),
            lambda: self.g.LayerNormalization(x, x.dtype.random(x.shape[-1]), epsilon=0.1),
            lambda: self.g.InstanceNormalization(x, *[x.dtype.random(x.shape[1])] * 2, epsilon=0.1),
        )()

    # Sizes

    def size(self, x, axis):
        return self.g.Gather(self.g.Shape(x), [axis])

    def step_maybe_empty(self, x):
        """It cuts off a row, reshapes what may be nothing, and joins the two again."""
        axis = self.rng.randrange(len(x.shape))
        rest = self.g.Slice(x, [1], [FAR], [axis])
        first, second = self.rng.randint(0, len(x.shape)), self.rng.randint(0, len(x.shape))
        wide = self.g.Unsqueeze(self.g.Squeeze(self.g.Unsqueeze(rest, [first]), [first]), [second])
        rest = self.g.Squeeze(self.step_unary(wide), [second])
        return self.measured(self.g.Concat(rest, self.g.Slice(x, [0], [1], [axis]), axis=axis))

    def step_computed_zero(self, x):
        cut = self.g.Slice(x, [self.pick(1, 2)], [FAR], [0])
        target = self.g.Concat(*self.rng.sample([self.size(cut, 0), self.g.i64([-1])], 2), axis=0)
        sizes = self.g.Shape(self.g.Reshape(cut, target, **self.pick({}, {}, {"allowzero": 0})))
        return x + self.g.Cast(self.g.Gather(sizes, self.g.i64(self.pick(0, 1))), to=x.dtype)

    def step_size_arithmetic(self, x):
        a, b = (self.size(x, self.rng.randrange(len(x.shape))) for _ in range(2))
        divisor = [self.pick(2, 3, -2)]
        result = self.pick(
            lambda: (a - b * [2]) / divisor,
            lambda: self.g.Mod(a - [3], divisor),
            lambda: self.g.Cast(self.g.Less(a, b + 1), to=self.g.i64),
            lambda: self.g.Cast(self.g.Cast(a * [100], to=self.g.i8), to=self.g.i64),
            lambda: self.g.Cast(self.g.Cast(a, to=self.g.f32) * 7 / self.g.Cast(b, to=self.g.f32) * 3, to=self.g.i64),
            lambda: self.g.ReduceProd(self.g.Shape(x)),
        )()
        return x + self.g.Cast(result, to=x.dtype)

    def step_computed_slice(self, x):
        axis = self.rng.randrange(len(x.shape))
        bound = self.size(x, self.rng.randrange(len(x.shape))) - [self.pick(0, 1, 2, 5)]
        starts, ends = self.pick(([0], bound), (bound, [FAR]), (-bound, [FAR]))
        return self.measured(self.g.Concat(x, self.g.Slice(x, starts, ends, [axis]), axis=axis))

    def step_computed_pad(self, x):
        amounts = [self.pick([0], [0], [1], self.size(x, 0)) for _ in range(2 * len(x.shape))]
        pairs = self.g.Reshape(self.g.Concat(*amounts, axis=0), [-1, 2])
        pads = self.g.Reshape(self.g.Transpose(self.g.Slice(pairs, [-1], [-FAR], [0], [-1])), [-1])
        return self.measured(self.g.Pad(x, pads))

    def step_positions(self, x):
        count = self.g.Gather(self.g.Shape(x), self.g.i64(len(x.shape) - 1))
        return x + self.g.Cast(self.g.Range(self.g.i64(0), count, self.g.i64(1)), to=x.dtype)

    def step_fill(self, x):
        filled = self.g.ConstantOfShape(self.g.Shape(x), value=x.dtype([self.pick(0, 1, 2)]))
        return self.g.node(self.pick("Add", "Mul", "Max"), *self.rng.sample([x, filled], 2))

    def step_select(self, x):
        """A size that depends on the data, and is often 0."""
        flat = self.g.Reshape(x, [-1])
        found = self.g.Transpose(self.g.NonZero(self.g.Greater(flat, self.pick(0, 4, 9999))))
        rows = self.g.Unsqueeze(self.g.Squeeze(self.g.Gather(flat, found), [1]), [0])
        return x + self.g.ReduceSum(rows, keepdims=0)

    def step_resize(self, x, axes=None):
        axes = axes or range(2, len(x.shape))
        scales = [self.pick(1, 2, 2, 3, 0.5, 1.5) if axis in axes else 1 for axis in range(len(x.shape))]
        given = {"mode": self.pick("nearest", "nearest", "linear" if x.dtype.numpy.kind == "f" else "nearest")}
        if self.g.opset < 11:
            return self.measured(self.g.node("Resize" if self.g.opset == 10 else "Upsample", x, self.g.f32(scales)))
        given["coordinate_transformation_mode"] = self.pick("half_pixel", "asymmetric", "pytorch_half_pixel")
        given["nearest_mode"] = self.pick("floor", "round_prefer_floor", "ceil")
        nothing = self.g.f32([]) if self.g.opset < 13 else None
        if self.rng.random() < 0.5:
            return self.measured(self.g.Resize(x, nothing, self.g.f32(scales), **given))
        sizes = self.g.Floor(self.g.Cast(self.g.Shape(x), to=self.g.f32) * self.g.f32(scales))
        return self.measured(self.g.Resize(x, nothing, nothing, self.g.Cast(sizes, to=self.g.i64), **given))

    # Layouts, sequences and layers

    def step_split(self, x):
        axis = self.axis(x)
        parts = self.g.Split(x, [1, x.shape[axis] - 1], axis=axis, outputs=2)
        return self.g.Concat(*[self.step_unary(part) for part in self.rng.sample(parts, 2)], axis=axis)

    def step_channels_last(self, x):
        def convolve(value):
            first = self.g.Transpose(value, perm=[0, 3, 1, 2])
            return self.g.Transpose(self.g.Conv(first, x.dtype.random(2, value.shape[3], 1, 1)), perm=[0, 2, 3, 1])

        made = [convolve(x)]
        steps = [convolve, convolve, self.step_split, self.step_arithmetic, self.step_pad, self.step_slice]
        steps += [self.step_any_reduction, self.step_along_an_axis, lambda v: self.step_resize(v, (1, 2))]
        for _ in range(self.rng.randint(2, 5)):
            value = self.rng.choice(steps)(self.rng.choice(made))
            twins = [other for other in made if other.shape == value.shape]
            made.append(value + self.rng.choice(twins) if twins else value)
        self.values += made[1:-1]
        return convolve(made[-1])

    def step_blocks(self, x):
        x = self.g.Pad(x, [0, 0, 1, 1] * 2)  # ONNX Runtime would join an empty part of any shape
        places = self.rng.sample([(0, 0), (0, 1), (1, 0), (1, 1)], 4)
        parts = [self.g.Slice(x, list(place), [99, 99], [2, 3], [2, 2]) for place in places]
        return self.g.DepthToSpace(self.g.Concat(*parts, axis=1), blocksize=2, mode=self.pick("DCR", "CRD"))

    def step_sequence(self, x):
        axis = self.axis(x)
        if self.rng.random() < 0.5:
            items = self.g.SequenceConstruct(x, self.like(x))
            return self.measured(self.g.ConcatFromSequence(items, axis=axis, new_axis=self.pick(0, 0, 1)))
        pieces = self.g.SplitToSequence(x, self.pick(None, self.g.i64(1), self.g.i64(2)), axis=axis)
        ends = [self.g.SequenceAt(pieces, self.g.i64(index)) for index in (-1, 0)]
        return self.measured(self.g.Concat(*ends, axis=axis))

    def step_recurrent(self, x):
        x = x @ x.dtype.random(
            x.shape[2], 3
        )  # ONNX Runtime's layers do not check that an open width fits their weights
        op, gates = self.pick(("LSTM", 4), ("GRU", 3), ("RNN", 1))
        direction = self.pick("forward", "reverse", "bidirectional")
        ways = 2 if direction == "bidirectional" else 1
        size = self.g.Concat([ways], self.size(x, 1), [2], axis=0)
        state = self.pick(None, self.g.Expand(x.dtype(self.pick(0, 0, 0.5)), size))
        weights = [x.dtype.random(ways, 2 * gates, width) for width in (x.shape[2], 2)]
        results = self.g.node(op, x, *weights, None, None, state, hidden_size=2, direction=direction, outputs=2)
        return self.measured(self.rng.choice(results))

    def step_attention(self, x):
        keys = self.g.Transpose(self.like(x), perm=[*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2])
        scores = self.g.Tanh(x) @ self.g.Tanh(keys) * 0.5
        if self.rng.random() < 0.5:
            weights = self.g.Softmax(scores, axis=-1)
        else:
            length = x.shape[-2]
            mask = x.dtype(np.where(np.tri(length, k=self.pick(0, -1)), 0, -np.inf))
            weights = self.g.Softmax(scores + mask, axis=-1)
            weights = self.g.Where(self.g.IsNaN(weights), 0, weights)
        return weights @ x


def free_names(nodes):
    made = {name for node in nodes for name in node.output}
    return list(dict.fromkeys(name for node in nodes for name in node.input if name and name not in made))


def nest(model, rng):
    """Moves a run of nodes into a function, a branch or a loop."""
    nodes = list(model.graph.node)
    first = rng.randrange(len(nodes))
    last = rng.randint(first + 1, len(nodes))
    inner, read = nodes[first:last], {*free_names(nodes[last:]), *(output.name for output in model.graph.output)}
    results = [name for node in inner for name in node.output if name in read]

    def body(label, inputs=(), before=(), outputs=()):
        copies = [onnx.NodeProto.FromString(node.SerializeToString()) for node in inner]
        names = {name: f"{name}_{label}" for node in inner for name in node.output}
        for node in copies:
            node.input[:] = [names.get(name, name) for name in node.input]
            node.output[:] = [names[name] for name in node.output]
        ends = [*outputs, *(onnx.ValueInfoProto(name=names[name]) for name in results)]
        return helper.make_graph([*before, *copies], label, inputs, ends)

    def scalar(name, code):
        return helper.make_tensor_value_info(name, code, [])

    kind = rng.choice(["function", "branch", "fixed branch", "loop"])
    if kind == "function":
        inputs = free_names(inner)
        model.functions.append(helper.make_function("local", "Part", inputs, results, inner, model.opset_import))
        model.opset_import.append(helper.make_opsetid("local", 1))
        outer = [helper.make_node("Part", inputs, results, domain="local")]
    elif kind == "loop":
        model.graph.initializer.append(numpy_helper.from_array(np.array(2), "turns"))
        model.graph.initializer.append(numpy_helper.from_array(np.array(1), "turn"))
        inputs = [scalar("count", onnx.TensorProto.INT64), scalar("go", onnx.TensorProto.BOOL)]
        again = helper.make_node("Identity", ["go"], ["again"])
        turn = body("loop", inputs, [again], [scalar("again", onnx.TensorProto.BOOL)])
        outer = [helper.make_node("Loop", ["turns", ""], [f"{name}_all" for name in results], body=turn)]
        outer += [helper.make_node("Gather", [f"{name}_all", "turn"], [name]) for name in results]
    else:
        if kind == "branch":
            model.graph.input.append(scalar("which", onnx.TensorProto.BOOL))
        else:
            model.graph.initializer.append(numpy_helper.from_array(np.array(rng.random() < 0.5), "which"))
        outer = [helper.make_node("If", ["which"], results, then_branch=body("then"), else_branch=body("else"))]
    del model.graph.node[:]
    model.graph.node.extend([*nodes[:first], *outer, *nodes[last:]])


def encode(model, rng):
    """Stores the constants in another way, or declares shapes."""
    graph, kind = model.graph, rng.choice(["nodes", "sparse", "ir3", "shapes"])
    if kind == "nodes":
        nodes = [helper.make_node("Constant", [], [tensor.name], value=tensor) for tensor in graph.initializer]
        nodes += graph.node
        del graph.node[:], graph.initializer[:]
        graph.node.extend(nodes)
    elif kind == "sparse":
        nodes = list(graph.node)
        for tensor in [t for t in graph.initializer if t.data_type == onnx.TensorProto.FLOAT and math.prod(t.dims) > 4]:
            flat = numpy_helper.to_array(tensor).ravel()
            parts = numpy_helper.from_array(flat[flat != 0]), numpy_helper.from_array(np.flatnonzero(flat))
            sparse = helper.make_sparse_tensor(*parts, tensor.dims)
            nodes.insert(0, helper.make_node("Constant", [], [tensor.name], sparse_value=sparse))
            graph.initializer.remove(tensor)
        del graph.node[:]
        graph.node.extend(nodes)
    elif kind == "ir3" and not model.functions:
        model.ir_version = 3
        graph.input.extend(helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in graph.initializer)
    else:
        model.CopyFrom(onnx.shape_inference.infer_shapes(model))


def hazard(seed):
    made = Hazards(seed)
    for _ in range(made.rng.randint(2, 10)):
        made.grow()
    return finished(made)


def dress(model, seed):
    """The same function in another form, for one model in two."""
    rng = random.Random(seed)
    for change in (nest, encode):
        if rng.random() < 0.3:
            change(model, rng)
    onnx.checker.check_model(model, full_check=True)
    return model
