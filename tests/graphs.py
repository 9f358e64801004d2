"""Small ONNX graphs written as Python expressions, in the newest form of each operator.

`f32[2, "n"]` is a new input, `f32(0.5)` a constant and `f32.random(2, 3)` a seeded one. A number takes the
type of the tensor beside it, a list of integers is an `i64` constant, and `None` leaves an input out.
"""

import ast
import functools
from dataclasses import dataclass

import numpy as np
import onnx
from harness import oracle, random_feeds
from onnx import TensorProto, helper, numpy_helper

TYPES = {
    "f16": TensorProto.FLOAT16,
    "f32": TensorProto.FLOAT,
    "f64": TensorProto.DOUBLE,
    "i8": TensorProto.INT8,
    "i32": TensorProto.INT32,
    "i64": TensorProto.INT64,
    "u8": TensorProto.UINT8,
    "bool": TensorProto.BOOL,
}
OPERATORS = sorted({schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain})
# Inputs, from the second on, that older opsets have as attributes.
FORMER_ATTRIBUTES = {
    "Clip": ("min", "max"),
    "Dropout": ("ratio",),
    "Pad": ("pads", "value"),
    "Slice": ("starts", "ends", "axes"),
    "Split": ("split",),
    **{op: ("axes",) for op in OPERATORS if op.startswith("Reduce") or op.endswith("queeze")},
}
schema_at = functools.cache(onnx.defs.get_schema)


def arithmetic(op, swapped=False):
    return lambda self, other: self.graph.node(op, *((other, self) if swapped else (self, other)))


@dataclass(eq=False)
class Value:
    graph: "Graph"
    name: str
    type: onnx.TypeProto

    __add__, __radd__ = arithmetic("Add"), arithmetic("Add", swapped=True)
    __sub__, __rsub__ = arithmetic("Sub"), arithmetic("Sub", swapped=True)
    __mul__, __rmul__ = arithmetic("Mul"), arithmetic("Mul", swapped=True)
    __truediv__, __rtruediv__ = arithmetic("Div"), arithmetic("Div", swapped=True)
    __matmul__ = arithmetic("MatMul")

    def __neg__(self):
        return self.graph.node("Neg", self)

    @property
    def dtype(self):
        return ElementType(self.graph, self.type.tensor_type.elem_type)

    @property
    def shape(self):
        return [dim.dim_value for dim in self.type.tensor_type.shape.dim]

    def assume(self, shape):
        """For a shape that ONNX's inference cannot tell."""
        self.type = helper.make_tensor_type_proto(self.dtype.code, shape)


@dataclass
class ElementType:
    graph: "Graph"
    code: int

    @property
    def numpy(self):
        return helper.tensor_dtype_to_np_dtype(self.code)

    def __getitem__(self, shape):
        return self.graph.input(self.code, shape if isinstance(shape, tuple) else (shape,))

    def __call__(self, values):
        with np.errstate(all="ignore"):
            return self.graph.constant(np.array(values).astype(self.numpy))

    def random(self, *shape):
        generator = self.graph.generator
        return self(generator.standard_normal(shape) if self.numpy.kind == "f" else generator.integers(4, size=shape))

    def positive(self, *shape):
        return self(self.graph.generator.uniform(1, 3, shape))


class Graph:
    def __init__(self, opset, seed=0):
        self.opset, self.generator = opset, np.random.default_rng(seed)
        self.nodes, self.inputs, self.constants, self.computed = [], [], {}, []

    def __getattr__(self, name):
        if name in TYPES:
            return ElementType(self, TYPES[name])
        if name in OPERATORS:
            return functools.partial(self.node, name)
        raise AttributeError(name)

    def input(self, code, shape):
        self.inputs.append(helper.make_tensor_value_info(f"x{len(self.inputs)}", code, shape))
        return Value(self, self.inputs[-1].name, helper.make_tensor_type_proto(code, shape))

    def constant(self, array):
        name = f"c{len(self.constants)}"
        self.constants[name] = tensor = numpy_helper.from_array(array, name)
        return Value(self, name, helper.make_tensor_type_proto(tensor.data_type, array.shape))

    def operand(self, given, others):
        if given is None or isinstance(given, Value):
            return given
        if isinstance(given, list):
            return self.i64(given)
        if isinstance(given, bool):
            return self.bool(given)
        types = [other.dtype for other in others if isinstance(other, Value)]
        return next((dtype for dtype in types if dtype.code != TensorProto.BOOL), self.f32)(given)

    def attribute(self, given):
        if isinstance(given, Value):
            return self.constants[given.name]
        return given.code if isinstance(given, ElementType) else given

    def node(self, op, *inputs, outputs=1, **attributes):
        schema, inputs = schema_at(op, self.opset), list(inputs)
        if op == "Squeeze" and isinstance(inputs[-1], list):
            rank = len(inputs[0].shape)
            assert len({axis % rank for axis in inputs[-1]}) == len(inputs[-1]), "only ONNX Runtime takes an axis twice"
        if op == "Conv" and len(inputs) > 2 and isinstance(inputs[2], Value):
            assert inputs[2].shape == inputs[1].shape[:1], "only ONNX Runtime takes a bias of another shape"
        for index, name in enumerate(FORMER_ATTRIBUTES.get(op, ()), 1):
            if name in schema.attributes and index < len(inputs) and inputs[index] is not None:
                given, inputs[index] = inputs[index], None
                attributes[name] = given if isinstance(given, list) else float(given)
        while inputs and inputs[-1] is None:
            inputs.pop()
        operands = [self.operand(given, inputs) for given in inputs]
        names = [f"v{len(self.computed) + i}" for i in range(outputs)]
        attributes = {name: self.attribute(given) for name, given in attributes.items()}
        node = helper.make_node(op, [value.name if value else "" for value in operands], names, **attributes)
        known = {value.name: value.type for value in operands if value}
        data = {name: self.constants[name] for name in known if name in self.constants}
        types = onnx.shape_inference.infer_node_outputs(schema, node, known, data, self.imports())
        self.nodes.append(node)
        self.computed += [Value(self, name, types[name]) for name in names]
        return self.computed[-1] if outputs == 1 else self.computed[-outputs:]

    def imports(self):
        return [helper.make_opsetid("", self.opset)]

    def run(self, source):
        """Runs statements that end in an expression, and gives its value or values as a list."""
        names = {name: getattr(self, name) for name in [*TYPES, *OPERATORS]} | {"inf": np.inf, "nan": np.nan}
        *statements, last = (ast.parse(source) if isinstance(source, str) else source).body
        exec(compile(ast.Module(statements, []), "<case>", "exec"), names)
        results = eval(compile(ast.Expression(last.value), "<case>", "eval"), names)
        return [results] if isinstance(results, Value) else list(results)

    def model(self, results, feeds=None):
        """A checked model. Its outputs declare only the rank that they have when run."""
        outputs = [onnx.ValueInfoProto(name=name) for name in dict.fromkeys(value.name for value in results)]
        graph = helper.make_graph(self.nodes, "case", self.inputs, outputs, self.constants.values())
        model = helper.make_model(graph, opset_imports=self.imports(), ir_version=10)
        for output, array in zip(model.graph.output, oracle(model, feeds or random_feeds(model)), strict=True):
            code = helper.np_dtype_to_tensor_dtype(array.dtype)
            output.type.CopyFrom(helper.make_tensor_type_proto(code, [None] * array.ndim))
        onnx.checker.check_model(model, full_check=True)
        return model
