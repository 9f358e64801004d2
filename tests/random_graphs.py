"""Two seeded sources of graphs for the standard rules: random programs, and mutants of the rule cases.

Either may give a graph that is not valid; the caller lets ONNX's checker and ONNX Runtime decide.
"""

import ast
import math
import random

from graphs import TYPES, Graph
from rule_cases import CASES

NEWEST_OPSET = 25
SWAPS = [
    ["Relu", "Abs", "Tanh", "Sigmoid", "Floor", "Neg", "Identity"],
    ["ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin", "ReduceL2"],
    ["Min", "Max", "Sum"],
    ["Conv", "ConvTranspose"],
    ["MaxPool", "AveragePool"],
    ["Softmax", "LogSoftmax"],
    ["Squeeze", "Unsqueeze"],
    list(TYPES),
]


def mutate(node, rng):
    """Changes one syntax node a little."""
    if isinstance(node, ast.Constant) and type(node.value) is int:
        node.value = rng.choice([node.value + 1, node.value - 1, -node.value, 0, 1, -1, "n"])
    elif isinstance(node, ast.Constant) and type(node.value) is float:
        node.value = rng.choice([-node.value, 2 * node.value, 0.0, 1.0])
    elif isinstance(node, ast.Constant):
        node.value = rng.choice([1, 2, 3, "m"])
    elif isinstance(node, ast.BinOp) and rng.random() < 0.5:
        node.left, node.right = node.right, node.left
    elif isinstance(node, ast.BinOp):
        node.op = rng.choice([ast.Add(), ast.Sub(), ast.Mul(), ast.Div()])
    elif isinstance(node, ast.Name):
        node.id = rng.choice(next(group for group in SWAPS if node.id in group))
    elif isinstance(node, ast.Call) and node.keywords:
        node.keywords.pop(rng.randrange(len(node.keywords)))
    elif items := node.args if isinstance(node, ast.Call) else node.elts:
        rng.choice([rng.shuffle, list.pop, lambda items: items.insert(0, ast.Constant(1))])(items)


def mutant(seed):
    rng = random.Random(seed)
    case = rng.choice([case for case in CASES if case.numerics == "rounding"])
    source = case.prelude + case.source
    if rng.random() < 0.2:
        source = source.replace("f32", rng.choice(["f16", "f64", "i32", "i64"]))
    tree = ast.parse(source)
    roots = tree.body if rng.random() < 0.4 else tree.body[case.prelude.count("\n") :]
    sites = [
        node
        for root in roots
        for node in ast.walk(root)
        if isinstance(node, ast.Constant | ast.BinOp | ast.Call | ast.List | ast.Tuple)
        or (isinstance(node, ast.Name) and any(node.id in group for group in SWAPS))
    ]
    for node in rng.sample(sites, min(len(sites), rng.randint(1, 2))):
        mutate(node, rng)
    graph = Graph(case.opset if rng.random() < 0.6 else rng.randint(7, NEWEST_OPSET), seed)
    results = graph.run(ast.fix_missing_locations(tree))
    if any(0 in tensor.dims for tensor in graph.constants.values()):
        raise ValueError("ONNX Runtime takes empty weights where ONNX does not")
    if any(node.op_type == "SequenceConstruct" for node in graph.nodes) and any(
        dim.HasField("dim_value") and dim.dim_value == 0 for x in graph.inputs for dim in x.type.tensor_type.shape.dim
    ):
        raise ValueError("ONNX Runtime joins an empty member of any shape")
    if rng.random() < 0.15:
        results.append(rng.choice(graph.computed))
    return graph, results


class Program:
    """Each `step_` method takes a value of known shape and builds another on it."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.g = Graph(self.rng.randint(7, NEWEST_OPSET), seed)
        dtype = getattr(self.g, self.rng.choice(["f32"] * 6 + ["f64", "i32", "i64"]))
        sizes = [1, 2, 3, 4, 4] if self.rng.random() < 0.8 else [1, 6, 8, 16, 17]
        self.values = [dtype[tuple(self.rng.choice(sizes) for _ in range(self.rng.choice([2, 3, 4, 4])))]]
        self.limit = max(2000, 4 * math.prod(self.values[0].shape))

    def axis(self, x, extra=0):
        rank = len(x.shape) + extra
        return self.rng.randrange(-rank if self.g.opset >= 11 else 0, rank)

    def operand(self, x):
        """A constant or an earlier value that broadcasts to `x`."""
        earlier = [v for v in self.values if v.shape == x.shape and v.dtype == x.dtype]
        if earlier and self.rng.random() < 0.3:
            return self.rng.choice(earlier)
        shape = [self.rng.choice([1, 1, size]) for size in x.shape[self.rng.randint(0, len(x.shape)) :]]
        return x.dtype.positive(*shape) if self.rng.random() < 0.6 else x.dtype(self.rng.choice([0, 1, -1, 2]))

    def step_arithmetic(self, x):
        op = self.rng.choice(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"])
        return self.g.node(op, *self.rng.sample([x, self.operand(x)], 2))

    def step_divide(self, x):
        return x / x.dtype.positive(*x.shape[self.rng.randint(0, len(x.shape)) :])

    def step_unary(self, x):
        return self.g.node(self.rng.choice(["Relu", "Neg", "Abs", "Sigmoid", "Identity", "Dropout"]), x)

    def step_clip(self, x):
        return self.g.Clip(x, self.rng.choice([None, -2, 0, 1]), self.rng.choice([None, 1, 3, 6]))

    def step_cast(self, x):
        wider = [self.g.f32, self.g.f64] + ([] if x.dtype.numpy.kind == "f" else [self.g.i32, self.g.i64])
        return self.g.Cast(x, to=self.rng.choice(wider))

    def step_transpose(self, x):
        return self.g.Transpose(x, perm=self.rng.sample(range(len(x.shape)), len(x.shape)))

    def step_between_transposes(self, x):
        perm = self.rng.sample(range(len(x.shape)), len(x.shape))
        step = self.rng.choice([self.step_arithmetic, self.step_pad, self.step_slice, self.step_softmax])
        return self.g.Transpose(step(self.g.Transpose(x, perm=perm)), perm=[perm.index(i) for i in range(len(perm))])

    def step_reshape(self, x):
        cut = self.rng.randrange(len(x.shape))
        tail = [math.prod(x.shape[cut:])] if self.rng.random() < 0.5 else self.rng.choice([[-1], [1, -1], [-1, 1]])
        lead = self.rng.choice([[0] * cut, x.shape[:cut], x.shape[:cut][::-1]])
        return self.g.Reshape(x, lead + tail)

    def step_computed_reshape(self, x):
        kept = self.rng.sample(range(len(x.shape)), self.rng.randint(1, len(x.shape)))
        dims = [self.g.Unsqueeze(self.g.Gather(self.g.Shape(x), self.g.i64(axis)), [0]) for axis in kept]
        result = self.g.Reshape(x, self.g.Concat(*dims, [-1], axis=0))
        sizes = [x.shape[axis] for axis in kept]
        result.assume([*sizes, math.prod(x.shape) // math.prod(sizes)])
        return result

    def step_unsqueeze(self, x):
        return self.g.Unsqueeze(x, [self.axis(x, 1)])

    def step_squeeze(self, x):
        return self.g.Squeeze(x, [x.shape.index(1)]) if 1 in x.shape else self.g.Flatten(x, axis=self.axis(x))

    def step_expand(self, x):
        return self.g.Expand(x, [self.rng.choice([1, 2 if size == 1 else size]) for size in x.shape])

    def step_slice(self, x):
        start, end = self.rng.choice([0, 0, 1, -2, -9]), self.rng.choice([1, 2, -1, 9, 2**63 - 1])
        if self.g.opset >= 10 and self.rng.random() < 0.3:
            return self.g.Slice(x, *self.rng.choice([([-1], [-9], [0], [-1]), ([start], [end], [-1], [2])]))
        return self.g.Slice(x, [start], [end], [self.axis(x)])

    def step_rotate(self, x):
        axis = self.axis(x)
        parts = [self.g.Slice(x, [0], [1], [axis]), self.g.Slice(x, [1], [99], [axis])]
        return self.g.Concat(*self.rng.sample(parts, 2), axis=axis)

    def step_concat(self, x):
        other = self.rng.choice([v for v in self.values if v.shape == x.shape and v.dtype == x.dtype])
        return self.g.Concat(x, other, axis=self.axis(x))

    def step_pad(self, x):
        spatial = self.rng.random() < 0.7
        pads = [0 if spatial and axis < 2 else self.rng.choice([0, 0, 1]) for axis in [*range(len(x.shape))] * 2]
        return self.g.Pad(x, pads, self.rng.choice([None, 0, 1]), mode=self.rng.choice(["constant"] * 3 + ["edge"]))

    def step_reduce(self, x):
        op = self.rng.choice(["ReduceSum", "ReduceMean", "ReduceMax"])
        return self.g.node(op, x, [self.axis(x)], keepdims=self.rng.randint(0, 1))

    def step_softmax(self, x):
        return self.g.Softmax(x, axis=self.axis(x))

    def step_linear(self, x):
        width = self.rng.randint(1, 4)
        if len(x.shape) == 2 and self.rng.random() < 0.5:
            weights, bias = x.dtype.random(width, x.shape[1]), x.dtype.random(width)
            return self.g.Gemm(x, weights, bias, transB=1, alpha=self.rng.choice([1.0, 2.0]), beta=0.5)
        return x @ x.dtype.random(x.shape[-1], width)

    def step_convolution(self, x):
        channels, rank = x.shape[1], len(x.shape) - 2
        group = self.rng.choice([1, channels])
        weights = x.dtype.random(channels, channels // group, *[self.rng.randint(1, 2)] * rank)
        bias = self.rng.choice([None, x.dtype.random(channels)])
        pads = [self.rng.choice([0, 0, 1]) for _ in range(2 * rank)]
        return self.g.node(self.rng.choice(["Conv", "Conv", "ConvTranspose"]), x, weights, bias, group=group, pads=pads)

    def step_pool(self, x):
        window = [self.rng.randint(1, 2)] * (len(x.shape) - 2)
        return self.g.node(self.rng.choice(["MaxPool", "AveragePool"]), x, kernel_shape=window)

    def step_batchnorm(self, x):
        statistics = [x.dtype.random(x.shape[1]) for _ in range(3)]
        return self.g.BatchNormalization(x, *statistics, x.dtype.positive(x.shape[1]), epsilon=0.1)

    def step_normalize(self, x):
        axes = [self.rng.choice([len(x.shape) - 1, self.axis(x)])]
        centred = x - self.g.ReduceMean(x, axes) if self.rng.random() < 0.7 else x
        return centred / self.g.Sqrt(self.g.ReduceMean(centred * centred, axes) + 0.5)

    def steps(self):
        return [name for name in dir(self) if name.startswith("step_")] + ["step_arithmetic"] * 4

    def grow(self):
        """Adds a step, unless the one drawn does not fit its value."""
        count, known = len(self.g.nodes), len(self.values)
        x = self.values[-1] if self.rng.random() < 0.85 else self.rng.choice(self.values)
        try:
            value = getattr(self, self.rng.choice(self.steps()))(x)
        except Exception:  # ONNX's inference has refused it, or the step needs more axes
            value = None
        if value and 0 < len(value.shape) <= 5 and min(value.shape) > 0 and math.prod(value.shape) < self.limit:
            self.values.append(value)
        else:
            del self.g.nodes[count:], self.values[known:]


def program(seed):
    made = Program(seed)
    for _ in range(made.rng.randint(4, 20)):
        made.grow()
    return finished(made)


def finished(made):
    """It was built for fixed sizes, of which some are now given a name."""
    for axis, dim in enumerate(made.g.inputs[0].type.tensor_type.shape.dim):
        if made.rng.random() < 0.25:
            dim.dim_param = f"size{dim.dim_value}_{axis}"
    return made.g, [made.values[-1], *made.rng.sample(made.values[1:], made.rng.randint(0, 1))]
