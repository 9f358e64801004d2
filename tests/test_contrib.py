"""Each operator of std.contrib has ONNX Runtime's signature, and computes what ONNX Runtime does."""

import re

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from harness import ROOT, assert_close, operators, oracle, refusal, report, reweave
from onnx import helper, numpy_helper
from onnxruntime.capi._pybind_state import get_all_operator_schema, get_all_opkernel_def

SOURCE = (ROOT / "rules/contrib.rules").read_text()
HEADS = re.findall(
    r'^extern op (\w+) in "([\w.]*)"(?: as "(\w+)")?\s+\((.*?)\)(?:\s+outputs >= (\d+))?', SOURCE, re.M | re.S
)
DECLARED = {alias or name: (domain, formals, int(least or 1)) for name, domain, alias, formals, least in HEADS}
del DECLARED["CompactedCache"], DECLARED["UsualGroupQueryAttention"]  # parts of GroupQueryAttention
# ONNX Runtime has no kernel for these on a CPU.
UNRUNNABLE = set(DECLARED) - {k.op_name for k in get_all_opkernel_def() if k.provider == "CPUExecutionProvider"}
TYPES = {
    "INT": "int",
    "FLOAT": "float",
    "STRING": "string",
    "INTS": "[int]",
    "FLOATS": "[float]",
    "STRINGS": "[string]",
}
rng = np.random.default_rng(0)


def real(*shape, scale=1.0):
    return np.asarray(scale * rng.standard_normal(shape), np.float32)


def steps(*shape):
    return np.asarray(rng.uniform(0.01, 0.03, shape), np.float32)


def u8(*shape):
    return np.asarray(rng.integers(0, 256, shape), np.uint8)


def i8(*shape):
    """Of seven bits: without VNNI, ONNX Runtime's sums of larger products saturate."""
    return np.asarray(rng.integers(-63, 64, shape), np.int8)


def i32(values):
    return np.asarray(values, np.int32)


def quantised(*shape):
    return u8(*shape), steps(), np.uint8(120)


class Case:
    """The first input is fed, and the others are constants. `outputs` lists the slots that are compared.

    `in_place` gives, for an output, the input whose memory ONNX Runtime needs it to have.
    """

    def __init__(self, op, *inputs, outputs=(0,), within=1e-4, imports=17, in_place=None, **attributes):
        self.op, self.inputs, self.outputs, self.within = op, inputs, outputs, within
        self.opset, self.in_place, self.attributes = imports, in_place, attributes

    def opened(self, slots, axes=range(5)):
        """The model that is fed these inputs, with a name of its own for each size along `axes`; and what it is fed."""
        model, feeds = self.model(), {f"x{i}": np.array(self.inputs[i]) for i in slots if self.inputs[i] is not None}
        constants = [tensor for tensor in model.graph.initializer if tensor.name not in feeds]
        del model.graph.input[:], model.graph.initializer[:]
        model.graph.initializer.extend(constants)
        for name, data in feeds.items():
            sizes = [f"{name}_{axis}" if axis in axes else size for axis, size in enumerate(data.shape)]
            model.graph.input.append(
                helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), sizes)
            )
        return model, feeds

    def expected(self):
        if not self.in_place:
            return oracle(self.model(), {"x0": self.inputs[0]})
        model, feeds = self.opened([0, *self.in_place.values()])
        session = ort.InferenceSession(model.SerializeToString())
        binding = session.io_binding()
        values = {name: ort.OrtValue.ortvalue_from_numpy(data) for name, data in feeds.items()}
        for name, value in values.items():
            binding.bind_ortvalue_input(name, value)
        binding.bind_output("y0")
        for output, slot in self.in_place.items():
            binding.bind_ortvalue_output(f"y{output}", values[f"x{slot}"])
        session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()

    def model(self, with_shapes=False):
        names = ["" if data is None else f"x{i}" for i, data in enumerate(self.inputs)]
        domain, _, least = DECLARED[self.op]
        results = [f"y{i}" if i in self.outputs or i < least else "" for i in range(max(least, max(self.outputs) + 1))]
        nodes = [helper.make_node(self.op, names, results, domain=domain, **self.attributes)]
        outputs = [f"y{i}" for i in self.outputs]
        if with_shapes:
            nodes += [helper.make_node("Shape", [name], [f"{name}_shape"]) for name in outputs]
            outputs = [f"{name}_shape" for name in outputs]
        first = self.inputs[0]
        graph = helper.make_graph(
            nodes,
            "g",
            [helper.make_tensor_value_info("x0", helper.np_dtype_to_tensor_dtype(first.dtype), first.shape)],
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(np.asarray(d), n) for n, d in list(zip(names, self.inputs, strict=True))[1:] if n],
        )
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def grouped(fresh, old, lengths, *, packed=False, total=None, more=(), within=1e-4, **attributes):
    """Four heads of queries on two of keys, each of size 16. The cache is zero past each row's length."""
    rows = len(lengths)
    qkv = [real(rows, fresh, 128), None, None] if packed else [real(rows, fresh, width) for width in (64, 32, 32)]
    used = np.arange(old)[:, None] < np.reshape(lengths, (-1, 1, 1, 1)) - fresh
    past = [real(rows, 2, old, 16) * used for _ in range(2)]
    angles = real(16, 8)
    tables = [np.cos(angles), np.sin(angles)] if attributes.get("do_rotary") else [None, None]
    inputs = *qkv, *past, i32(lengths) - 1, i32(total or old + fresh), *tables, *more
    heads = {"num_heads": 4, "kv_num_heads": 2}
    return Case("GroupQueryAttention", *inputs, outputs=(0, 1, 2), within=within, **heads, **attributes)


def projected(*rest, **attributes):
    return Case("Attention", real(2, 3, 8), real(8, 24, scale=0.5), real(24), *rest, num_heads=2, **attributes)


def several_heads(*rest, keys=5, **attributes):
    return Case(
        "MultiHeadAttention", real(2, 3, 8), real(2, keys, 8), real(2, keys, 8), *rest, num_heads=2, **attributes
    )


def sparse(fresh, lengths, *, packed=False, **attributes):
    """Two layouts of three blocks of 16 keys. The first is full; the second sees no block before a query's own."""
    rows = len(lengths)
    qkv = [real(rows, fresh, 128), None, None] if packed else [real(rows, fresh, width) for width in (64, 32, 32)]
    layouts = i32([[0, 1, 3, 6], [0, 1, 2, 4]]), i32([[0, 0, 1, 0, 1, 2], [0, 1, 0, 2, 0, 0]])
    angles = real(48, 8)
    tables = [np.cos(angles), np.sin(angles)] if attributes.get("do_rotary") else []
    inputs = *qkv, real(rows, 2, 48, 16), real(rows, 2, 48, 16), *layouts, i32([max(lengths)]), i32(lengths), *tables
    sizes = {"num_heads": 4, "kv_num_heads": 2, "sparse_block_size": 16}
    return Case("SparseAttention", *inputs, outputs=(0, 1, 2), in_place={1: 3, 2: 4}, **sizes, **attributes)


def one_token(mask=None, bias=None, origins=None):
    """Two rows of two beams, with three of six places filled."""
    beams = (None, None) if origins is None else (i32([2]), origins)
    inputs = *real(3, 4, 1, 64), mask, bias, *real(2, 4, 2, 6, 32), i32([3]), *beams, real(192)
    sharing = {"in_place": {1: 5, 2: 6}, "past_present_share_buffer": 1}
    return Case("DecoderMaskedMultiHeadAttention", *inputs, outputs=(0, 1, 2), num_heads=2, **sharing)


def experts(activation, *, biased=True, **attributes):
    """Four of them, from 8 features through 6."""
    wide = 12 if activation == "swiglu" else 6
    biases = (real(4, wide), real(4, 8)) if biased else (None, None)
    inputs = real(2, 3, 8), real(6, 4), real(4, wide, 8), biases[0], real(4, 8, 6), biases[1]
    return Case("MoE", *inputs, activation_type=activation, **attributes)


def coded_experts(bits, block=0, zeros=False, normalize_routing_weights=1, **attributes):
    """Four of them, from 64 features through 32."""
    shapes = [(4, 64, depth // block) if block else (4, 64) for depth in (64, 32)]
    first, second = (u8(4, 64, depth * bits // 8) for depth in (64, 32))
    points = [u8(*shape[:-1], -(-shape[-1] * bits // 8)) if zeros else None for shape in shapes]
    scales = [steps(*shape) * 2.0 ** (4 - bits) for shape in shapes]
    inputs = real(5, 64), real(5, 4), first, scales[0], real(4, 64), second, scales[1], real(4, 64), None, None, None
    attributes |= {"block_size": block} if block else {}
    attributes |= {
        "activation_type": "swiglu",
        "swiglu_fusion": 1,
        "normalize_routing_weights": normalize_routing_weights,
    }
    return Case("QMoE", *inputs, *points, expert_weight_bits=bits, k=2, **attributes)


def linear(rule, *rest, heads=2):
    inputs = real(2, 3, 4 * heads), real(2, 3, 8, scale=0.5), real(2, 3, 6), *rest
    return Case("LinearAttention", *inputs, outputs=(0, 1), q_num_heads=heads, kv_num_heads=2, update_rule=rule)


def few_bits(bits, depth, zeros=None, bias=None):
    blocks = -(-depth // 16)
    inputs = real(2, 3, depth), u8(4, blocks, 2 * bits), steps(4 * blocks), zeros, None, bias
    return Case("MatMulNBits", *inputs, K=depth, N=4, bits=bits, block_size=16)


def recurrent(*scales):
    inputs = real(3, 2, 4), i8(2, 4, 12), i8(2, 3, 12), real(2, 24), None, real(2, 2, 3, scale=0.3), None, None
    coding = steps(*scales) / 3, np.zeros(scales, np.int8)
    attributes = {"direction": "bidirectional", "hidden_size": 3}
    return Case("DynamicQuantizeLSTM", *inputs, *coding, *coding, outputs=(0, 1, 2), within=0.03, **attributes)


IDS, SEGMENTS, MASK = i32([[1, 5, 2], [3, 0, 0]]), i32([[0, 1, 1], [0, 0, 1]]), i32([[1, 1, 1], [1, 0, 0]])
RESULT = np.float32(0.03), np.uint8(125)
CASES = [
    Case("Gelu", real(3, 4)),
    Case("BiasGelu", real(3, 4), real(4)),
    Case("FastGelu", real(3, 4)),
    Case("FastGelu", real(3, 4), real(4)),
    Case("QuickGelu", real(3, 4)),
    Case("FusedMatMul", real(2, 4, 3), real(2, 5, 4), alpha=0.5, transA=1, transB=1),
    Case("FusedMatMul", real(3, 2, 4), real(5, 2, 4), transBatchA=1, transBatchB=1, transB=1),
    Case("TransposeMatMul", real(3, 4), real(5, 4), transB=1),
    Case("FusedGemm", real(3, 4), real(5, 4), real(5), transB=1, activation="LeakyRelu", activation_alpha=0.2),
    Case("FusedConv", real(1, 2, 5, 5), real(3, 2, 3, 3), real(3), activation="Relu", auto_pad="SAME_UPPER"),
    Case(
        "FusedConv",
        real(1, 2, 3, 3),
        real(3, 2, 1, 1),
        None,
        real(1, 3, 3, 3),
        activation="Clip",
        activation_params=[0.0, 1.0],
    ),
    Case("LayerNormalization", real(2, 3, 4), real(4), real(4), outputs=(0, 1, 2), imports=14),
    Case("SimplifiedLayerNormalization", real(2, 3, 4), real(4), epsilon=0.01),
    Case("SkipLayerNormalization", real(2, 3, 4), real(2, 3, 4), real(4), real(4), real(4), outputs=(0, 3)),
    Case("SkipLayerNormalization", real(2, 3, 4), real(3, 4), real(4)),
    Case("SkipSimplifiedLayerNormalization", real(2, 3, 4), real(2, 3, 4), real(4), real(4), outputs=(0, 3)),
    Case(
        "EmbedLayerNormalization",
        IDS,
        SEGMENTS,
        real(6, 4),
        real(5, 4),
        real(2, 4),
        real(4),
        real(4),
        MASK,
        outputs=(0, 1, 2),
    ),
    Case(
        "EmbedLayerNormalization",
        IDS,
        None,
        real(6, 4),
        real(5, 4),
        None,
        real(4),
        real(4),
        None,
        SEGMENTS,
        outputs=(0, 1),
    ),
    projected(),
    projected(i32([3, 1]), scale=0.3),
    projected(i32([3, 2, 1, 0])),
    projected(MASK, None, real(1, 2, 3, 3), mask_filter_value=-2.0),
    projected(i32(rng.integers(0, 2, (2, 3, 3))), mask_filter_value=-5.0),
    projected(None, real(2, 2, 2, 4, 4), unidirectional=1, outputs=(0, 1)),
    projected(qkv_hidden_sizes=[6, 6, 12]),
    projected(i32([3, 2, 0, 3, 6, 0, 3, 6])),
    projected(i32([[0], [1]])),
    several_heads(),
    several_heads(None, i32([5, 3, 0, 3, 6, 0, 5, 10])),
    several_heads(real(24), i32([5, 2]), real(2, 1, 3, 5)),
    several_heads(None, None, None, real(2, 2, 4, 4), real(2, 2, 4, 4), keys=3, unidirectional=1, outputs=(0, 1, 2)),
    Case("MultiHeadAttention", real(2, 3, 8), real(2, 2, 5, 4), real(2, 2, 5, 4), num_heads=2),
    Case("RotaryEmbedding", real(2, 3, 8), np.int64([2]), real(6, 2), real(6, 2)),
    Case("RotaryEmbedding", real(2, 2, 3, 4), np.int64(IDS), real(6, 2), real(6, 2), interleaved=1),
    Case("RotaryEmbedding", real(2, 3, 16), np.int64(IDS), real(6, 2), real(6, 2), num_heads=2, rotary_embedding_dim=4),
    grouped(3, 0, [3, 3], do_rotary=1, packed=True),
    grouped(1, 4, [5, 3], do_rotary=1, rotary_interleaved=1),
    grouped(2, 4, [6], do_rotary=1, scale=0.1),
    grouped(1, 8, [4, 2], total=4, do_rotary=1),
    grouped(5, 0, [5], local_window_size=2),
    grouped(1, 4, [5, 4], local_window_size=2),
    grouped(3, 0, [3], softcap=1.5),
    grouped(3, 0, [3], smooth_softmax=1),
    grouped(1, 4, [5, 3], do_rotary=1, more=(np.int64([[7], [1]]), real(2, 1, 1, 5))),
    grouped(2, 3, [5], more=(None, None, real(4))),
    grouped(3, 0, [3, 3], do_rotary=1, more=(np.int64([[2, 7, 1], [5, 0, 9]]),)),
    grouped(2, 3, [5], do_rotary=1, more=(np.int64([[9, 2]]),)),
    sparse(40, [40], do_rotary=1),
    sparse(1, [35, 35], packed=True, do_rotary=1, rotary_interleaved=1, scale=0.1),
    sparse(1, [20]),
    one_token(),
    one_token(i32(rng.integers(0, 2, (4, 4))), real(1, 2, 1, 4), i32(rng.integers(0, 2, (2, 2, 6)))),
    Case("DecoderMaskedMultiHeadAttention", real(2, 1, 64), *real(2, 2, 2, 3, 32), MASK, num_heads=2),
    linear("linear"),
    linear("gated", real(2, 2, 4, 3), -steps(2, 3, 8) * 20),
    linear("gated_delta", real(2, 2, 4, 3), -steps(2, 3, 2) * 20, steps(2, 3, 2) * 20, heads=4),
    Case("CausalConvWithState", real(2, 3, 5), real(3, 1, 4), outputs=(0, 1)),
    Case(
        "CausalConvWithState", real(2, 3, 1), real(3, 1, 4), real(3), real(2, 3, 3), outputs=(0, 1), activation="silu"
    ),
    experts("relu", biased=False),
    experts("gelu", k=2),
    experts("silu", k=3, normalize_routing_weights=1),
    experts("identity", k=4),
    experts("swiglu", k=2, swiglu_fusion=1),
    experts("swiglu", k=2, swiglu_fusion=1, swiglu_limit=2.0, activation_alpha=1.702, activation_beta=1.0),
    coded_experts(4, swiglu_limit=1.0, activation_alpha=1.702, activation_beta=1.0),
    coded_experts(4, 16),
    coded_experts(4, 16, zeros=True),
    coded_experts(4, zeros=True),
    coded_experts(8),
    coded_experts(8, 32, zeros=True),
    few_bits(4, 32),
    few_bits(4, 40, u8(4 * 2), real(4)),
    few_bits(4, 32, real(4 * 2)),
    few_bits(8, 32, u8(4 * 2)),
    few_bits(2, 32),
    Case("GatherBlockQuantized", u8(6, 16), np.int64(IDS), steps(6, 2), block_size=16),
    Case("GatherBlockQuantized", u8(6, 16), np.int64(IDS), steps(6, 2), u8(6, 1), block_size=16),
    Case("GatherBlockQuantized", u8(6, 32), np.int64(IDS), steps(6, 2), u8(6, 2), block_size=16, bits=8),
    *(Case("MatMulBnb4", real(3, 32), u8(64), steps(8), K=32, N=4, block_size=16, quant_type=kind) for kind in (0, 1)),
    Case("MatMulIntegerToFloat", u8(2, 3, 4), i8(4, 5), steps(), steps(5), np.uint8(100), i8(5), real(5)),
    Case("DynamicQuantizeMatMul", real(2, 3, 4), i8(4, 5), steps(5), i8(5), real(5)),
    Case(
        "QAttention",
        u8(2, 3, 8),
        i8(8, 24),
        real(24),
        steps(),
        steps(),
        i32([3, 2]),
        np.uint8(128),
        np.int8(0),
        num_heads=2,
    ),
    recurrent(2),
    recurrent(2, 12),
    Case("QuantizeLinear", real(3, 4), steps(4), u8(4), axis=1),
    Case("DequantizeLinear", *quantised(3, 4)),
    Case("QLinearAdd", *quantised(3, 4), *quantised(4), *RESULT),
    Case("QLinearAdd", i8(3, 4), steps(), np.int8(0), i8(4), steps(), np.int8(3), steps(), np.int8(-2)),
    Case("QLinearMul", *quantised(3, 4), *quantised(4), *RESULT),
    Case("QLinearWhere", real(3, 4) > 0, *quantised(3, 4), *quantised(3, 4), *RESULT),
    Case("QLinearSigmoid", *quantised(3, 4), np.float32(1 / 256), np.uint8(0)),
    Case("QLinearLeakyRelu", *quantised(3, 4), *RESULT, alpha=0.3),
    Case("QLinearSoftmax", *quantised(2, 3, 4), np.float32(1 / 256), np.uint8(0), axis=1, opset=13),
    Case("QLinearSoftmax", *quantised(2, 3, 4), np.float32(1 / 256), np.uint8(0), axis=1, opset=11),
    Case("QLinearConcat", np.array(RESULT[0]), RESULT[1], *quantised(3, 4), *quantised(3, 2), axis=1),
    *(Case("QLinearGlobalAveragePool", *quantised(1, 3, 4, 4), *RESULT, channels_last=last) for last in (0, 1)),
    *(
        Case(
            "QLinearAveragePool",
            *quantised(1, 3, 4, 4),
            *RESULT,
            channels_last=last,
            kernel_shape=[2, 2],
            pads=[1, 0, 0, 1],
        )
        for last in (0, 1)
    ),
    Case("QGemm", *quantised(3, 4), i8(5, 4), steps(5), i8(5) * 0, i32(i8(5)) * 50, *RESULT, transB=1, alpha=0.5),
    Case("QGemm", *quantised(3, 4), i8(4, 5), steps(), np.int8(3)),
    Case(
        "QEmbedLayerNormalization",
        *(IDS, SEGMENTS, u8(6, 4), u8(5, 4), u8(2, 4), u8(4), u8(4), MASK),
        *(steps() for _ in range(5)),
        *(u8() for _ in range(5)),
        outputs=(0, 1),
    ),
]


@pytest.mark.parametrize("op", DECLARED)
def test_signature(op):
    domain, formals, least = DECLARED[op]
    schema = min(
        (s for s in get_all_operator_schema() if (s.name, s.domain) == (op, domain)), key=lambda s: s.since_version
    )
    formals = [" ".join(formal.split()) for formal in formals.split(",")]
    marks = {"Single": "", "Optional": "?", "Variadic": "..."}
    assert [re.sub(r"\w+", "", f) for f in formals if ":" not in f] == [marks[i.option.name] for i in schema.inputs]
    attributes = {f.split(":")[0]: f.split(": ")[1].split(" = ") for f in formals if ":" in f}
    assert {name: kind for name, (kind, *_) in attributes.items()} == {
        n: TYPES[a.type.name] for n, a in schema.attributes.items()
    }
    for name, attribute in schema.attributes.items():
        if (default := onnx.AttributeProto.FromString(attribute._default_value)).type:
            value, written = helper.get_attribute_value(default), attributes[name][1]
            assert (
                written == f'"{value.decode()}"' if isinstance(value, bytes) else float(written) == pytest.approx(value)
            )
    assert least == max(1, schema.min_output)


def test_every_operator_has_a_case():
    assert {case.op for case in CASES} == set(DECLARED) - UNRUNNABLE


def run_arguments(model, feeds, folder):
    onnx.save(model, folder / "in.onnx")
    for name, data in feeds.items():
        np.save(folder / f"{name}.npy", data)
    return "run", folder / "in.onnx", "--inputs", folder, "--outputs", folder / "out", "--threads", 1


def assert_results(case, folder, expected):
    for got, want in zip(map(np.load, sorted((folder / "out").iterdir())), expected, strict=True):
        if want.dtype.itemsize == 1:  # a tie may round either way
            assert (got.dtype, got.shape) == (want.dtype, want.shape)
            assert np.abs(got.astype(int) - want).max() <= 1
        else:
            assert_close([got], [want], case.within)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_values_and_shapes(case, tmp_path):
    expected = case.expected()
    reweave(*run_arguments(case.model(), {"x0": case.inputs[0]}, tmp_path), "--engine", "reference")
    assert_results(case, tmp_path, expected)

    onnx.save(case.model(with_shapes=True), tmp_path / "shapes.onnx")
    reweave("optimize", tmp_path / "shapes.onnx", "-o", tmp_path / "folded.onnx")
    folded = onnx.load(tmp_path / "folded.onnx")
    assert set(operators(folded)) <= {"Identity"}
    assert [tuple(shape) for shape in oracle(folded, {"x0": case.inputs[0]})] == [want.shape for want in expected]


COMPILED = ["Attention", "GroupQueryAttention", "LayerNormalization", "MatMulNBits", "SkipLayerNormalization"]
COMPILED += ["DecoderMaskedMultiHeadAttention", "LinearAttention", "MoE", "QMoE", "SparseAttention"]


@pytest.mark.parametrize("op", COMPILED)
def test_compiled(op, tmp_path):
    case = [case for case in CASES if case.op == op][op != "LayerNormalization"]
    reweave(*run_arguments(case.model(), {"x0": case.inputs[0]}, tmp_path))
    assert_results(case, tmp_path, case.expected())


@pytest.mark.parametrize("case", [case for case in CASES if case.op == "QMoE"])
def test_every_form_of_coded_experts_is_compiled(case, tmp_path):
    reweave(*run_arguments(case.model(), {"x0": case.inputs[0]}, tmp_path))
    assert_results(case, tmp_path, case.expected())


def test_the_last_experts_win_a_tie(tmp_path):
    x, logits, *weights = experts("relu", k=2).inputs
    case = Case("MoE", x, logits * 0, *weights, activation_type="relu", k=2)
    assert_close(computed(case, tmp_path), case.expected())


def is_index(data):
    return data is not None and data.dtype in (np.int32, np.int64) and data.ndim > 0


@pytest.mark.parametrize(
    "case",
    [case for case in CASES if re.search("Attention|Rotary", case.op) and any(map(is_index, case.inputs))],
    ids=lambda case: case.op,
)
def test_open_sizes_do_not_confuse_the_forms_of_masks_and_positions(case, tmp_path):
    slots = [0, *(i for i, data in enumerate(case.inputs) if is_index(data))]
    reweave(*run_arguments(*case.opened(slots, axes=(0, 1)), tmp_path))
    assert_results(case, tmp_path, case.expected())


def computed(case, folder):
    reweave(*run_arguments(case.model(), {"x0": case.inputs[0]}, folder))
    return [np.load(file) for file in sorted((folder / "out").iterdir())]


# Operators with no kernel on a CPU, beside those that have one, or the formulas of their schemas.
OFFSETS, BOUNDS = i32([[0, 3, 4], [5, 1, 2]]), i32([0, 1, 4])


def without_padding(x):
    return np.concatenate([x[0, :1], x[1]])


def test_padding_is_removed_and_restored(tmp_path):
    x = real(2, 3, 4)
    expected = without_padding(x), OFFSETS, BOUNDS, i32([3])
    assert_close(computed(Case("RemovePadding", x, i32([1, 3]), outputs=range(4)), tmp_path), expected)
    restored, *_ = computed(Case("RestorePadding", without_padding(x), OFFSETS), tmp_path)
    assert_close([restored], [x * (np.arange(3) < [[1], [3]])[..., None]])


def test_attention_without_padding(tmp_path):
    whole = projected(i32([1, 3]), None, real(2, 2, 3, 3))
    x, weights, bias, _, _, added = whole.inputs
    rest, qkv = (bias, OFFSETS, BOUNDS, added), without_padding(x) @ weights
    for case in (
        Case("PackedAttention", without_padding(x), weights, *rest, num_heads=2),
        Case("PackedMultiHeadAttention", *np.split(qkv, 3, axis=1), *rest, num_heads=2),
        Case("PackedMultiHeadAttention", qkv.reshape(4, 3, 2, 4).swapaxes(1, 2), None, None, *rest, num_heads=2),
    ):
        assert_close(computed(case, tmp_path), [without_padding(whole.expected()[0])])


def test_one_token_with_its_projections(tmp_path):
    x, weights, bias, past = real(2, 1, 8), real(8, 24), real(24), real(2, 2, 2, 5, 4)
    y, filled = Case("Attention", x, weights, bias, None, past[:, :, :, :3], outputs=(0, 1), num_heads=2).expected()
    inputs = x, weights, bias, None, past, None, i32([3])
    case = Case("DecoderMaskedSelfAttention", *inputs, outputs=(0, 1), num_heads=2, past_present_share_buffer=1)
    assert_close(computed(case, tmp_path), [y, np.concatenate([filled, past[:, :, :, 4:]], axis=3)])


@pytest.mark.parametrize("both_ways", [0, 1])
def test_relative_position_bias(both_ways, tmp_path):
    table, ahead = real(2, 32), np.arange(150) - np.arange(150)[:, None]
    count, distance = (16, abs(ahead)) if both_ways else (32, np.maximum(-ahead, 0))
    # Half the buckets hold one distance each, and the others grow by a constant factor up to 97.
    edges = [*range(count // 2), *np.geomspace(count // 2, 97, count // 2 + 1)[:-1]]
    buckets = np.searchsorted(edges, distance, side="right") - 1 + count * both_ways * (ahead > 0)
    inputs = table.reshape(32, 2), np.int64(150), np.int64(150)
    case = Case("RelativePositionBias", *inputs, is_bidirectional=both_ways, max_distance=97)
    assert_close(computed(case, tmp_path), [table[None, :, buckets]])


def test_gated_position_bias(tmp_path):
    inputs = query, shift, biases, weights, bias, factor = [
        real(*shape) for shape in [(2, 3, 8), (8,), (1, 2, 3, 3), (4, 6), (6,), (1, 2, 1, 1)]
    ]
    sums = ((query + shift).reshape(2, 3, 2, 4).swapaxes(1, 2) @ weights + bias).reshape(2, 2, 3, 2, 3).sum(-1)
    first, second = np.split(1 / (1 + np.exp(-sums)), 2, axis=-1)
    case = Case("GatedRelativePositionBias", *inputs, num_heads=2)
    assert_close(computed(case, tmp_path), [(first * (second * factor - 1) + 2) * biases])


def test_experts_with_a_gate_of_their_own(tmp_path):
    turns = experts("swiglu", k=2, swiglu_fusion=1)
    x, logits, w1, b1, w2, b2 = turns.inputs
    inputs = x, logits, w1[:, ::2], b1[:, ::2], w2, b2, w1[:, 1::2], b1[:, 1::2]
    assert_close(computed(Case("MoE", *inputs, activation_type="silu", k=2), tmp_path), turns.expected())


@pytest.mark.parametrize(("op", "weights"), [("Gelu", []), ("LayerNormalization", [real(4), real(4)])])
def test_ordered_operators(op, weights, tmp_path):
    x, scale = i8(2, 3, 4), np.float32(0.05)
    (y,) = Case(op, x * scale, *weights).expected()
    case = Case(f"QOrdered{op}", x, scale, *weights, scale)
    computed(case, tmp_path)
    assert_results(case, tmp_path, [np.clip(np.round(y / scale), -128, 127).astype(np.int8)])


def test_constant_node_is_folded(tmp_path):
    model = Case("BiasGelu", real(3, 4), real(4)).model()
    model.graph.initializer.append(numpy_helper.from_array(real(3, 4), model.graph.input.pop().name))
    onnx.save(model, tmp_path / "in.onnx")
    assert report("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx", "--check")["nodes_after"] == 0


@pytest.mark.parametrize(
    ("case", "cause"),
    [
        (Case("FastGelu", real(3), fresh=1), "its attribute 'fresh' is not declared"),
        (projected(do_rotary=1), "do_rotary == 0"),
        (several_heads(unidirectional=1), "unidirectional == 0"),
        (experts("silu", k=2, use_sparse_mixer=1), "use_sparse_mixer == 0"),
        (coded_experts(4, normalize_routing_weights=0), "normalize_routing_weights == 1"),
        (experts("swiglu", swiglu_fusion=2), "fusion == 1"),
        (Case("LongformerAttention", *real(7, 1, 2, 2), num_heads=1, window=1), "only its types are declared"),
        (
            Case("SkipLayerNormalization", real(1, 2, 4), real(1, 2, 4), real(4), outputs=(1,)),
            "output 1 has no stated meaning",
        ),
    ],
    ids=["attribute", "where", "causal", "mixer", "shares", "halves", "types", "output"],
)
def test_what_has_no_meaning_is_kept_but_not_run(case, cause, tmp_path):
    onnx.save(case.model(), tmp_path / "in.onnx")
    reweave("optimize", tmp_path / "in.onnx", "-o", tmp_path / "out.onnx")
    assert operators(onnx.load(tmp_path / "out.onnx")) == [case.op]
    for engine in "jit", "reference":
        assert cause in refusal("run", tmp_path / "in.onnx", "--engine", engine)
