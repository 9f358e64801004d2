"""What each law over layers saves on a block that it is for, and how well the planner foretells a kernel's time."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from measure import WORK, print_table, report

POOL = "kernel_shape = [2, 2], strides = [2, 2]"
BLUR = "kernel_shape = [3, 3], pads = [1, 1, 1, 1]"
HALVED = "int64[2] s = {0, 0}, int64[2] e = {99, 99}, int64[2] a = {2, 3}, int64[2] k = {2, 2}"
# The inputs, the body, and the shapes of the weights.
BLOCKS: dict[str, tuple[str, str, dict[str, tuple[int, ...]]]] = {
    "`pool_before_conv`: DenseNet's transition": (
        "float[1,512,28,28] x",
        f"{{ c = Conv(x, w) y = AveragePool<{POOL}>(c) }}",
        {"w": (256, 512, 1, 1)},
    ),
    "`conv_before_pool`: Inception's pooled branch": (
        "float[1,1024,17,17] x",
        f"{{ p = AveragePool<{BLUR}>(x) y = Conv(p, w) }}",
        {"w": (128, 1024, 1, 1)},
    ),
    "`mean_before_conv`: a classifier's head": (
        "float[1,512,13,13] x",
        "{ c = Conv(x, w) y = GlobalAveragePool(c) }",
        {"w": (1000, 512, 1, 1)},
    ),
    "`mean_before_matmul`: pooled embeddings": (
        "float[1,128,384] x",
        "<int64[1] a = {1}> { p = MatMul(x, w) y = ReduceMean(p, a) }",
        {"w": (384, 768)},
    ),
    "`conv_before_resize`: a decoder's step": (
        "float[1,256,32,32] x",
        "<float[4] s = {1, 1, 2, 2}> { r = Resize(x, , s) y = Conv(r, w) }",
        {"w": (128, 256, 1, 1)},
    ),
    "`resize_before_conv`: a reduced image": (
        "float[1,128,64,64] x",
        "<float[4] s = {1, 1, 0.5, 0.5}> { c = Conv(x, w) y = Resize(c, , s) }",
        {"w": (256, 128, 1, 1)},
    ),
    "`conv_sum`: RepVGG's branches": (
        "float[1,96,28,28] x",
        "{ p = Conv<pads = [1, 1, 1, 1]>(x, v) q = Conv(x, w) y = Add(p, q) }",
        {"v": (96, 96, 3, 3), "w": (96, 96, 1, 1)},
    ),
    "`conv_of_concat`: a pyramid's level": (
        "float[1,64,64,64] x, float[1,256,16,16] z",
        "<float[4] s = {1, 1, 4, 4}> { r = Resize(z, , s) j = Concat<axis = 1>(x, r) y = Conv(j, w) }",
        {"w": (128, 320, 1, 1)},
    ),
    "`conv_then_pointwise`": (
        "float[1,64,56,56] x",
        "{ p = Conv<strides = [2, 2]>(x, v) y = Conv(p, w) }",
        {"v": (128, 64, 3, 3), "w": (64, 128, 1, 1)},
    ),
    "`pointwise_then_conv`": (
        "float[1,64,56,56] x",
        "{ p = Conv(x, w) y = Conv<strides = [2, 2]>(p, v) }",
        {"v": (64, 128, 3, 3), "w": (128, 64, 1, 1)},
    ),
    "`linear_chain`, `gemm_chain`": (
        "float[1,128,384] x",
        "{ p = MatMul(x, v) q = Add(p, b) y = MatMul(q, w) }",
        {"v": (384, 768), "b": (768,), "w": (768, 256)},
    ),
    "`slice_into_strides`": (
        "float[1,32,56,56] x",
        f"<{HALVED}> {{ c = Conv(x, w) r = Relu(c) y = Slice(r, s, e, a, k) }}",
        {"w": (128, 32, 1, 1)},
    ),
    "`gather_before_*`, `slice_before_*`: the last token's logits": (
        "float[1,64,576] x",
        "<int64 i = {-1}> { n = LayerNormalization(x, g) p = MatMul(n, w) y = Gather<axis = 1>(p, i) }",
        {"g": (576,), "w": (576, 4096)},
    ),
    "`monotone_after_pool`": ("float[1,64,112,112] x", f"{{ t = Tanh(x) y = MaxPool<{POOL}>(t) }}", {}),
    "`merge_sibling_products`": (
        "float[512,384] x",
        "{ p = MatMul(x, v) q = MatMul(x, w) y = Concat<axis = 1>(p, q) }",
        {"v": (384, 4), "w": (384, 10)},
    ),
}


def _block(inputs: str, body: str, weights: dict[str, tuple[int, ...]]) -> Path:
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> g ({inputs}) => (float y) {body}')
    generator = np.random.default_rng(0)
    for name, shape in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(generator.normal(0, 0.1, shape).astype("f"), name))
    model.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(model, WORK / "block.onnx")
    return WORK / "block.onnx"


def _rows() -> Iterator[list[str]]:
    for name, block in BLOCKS.items():
        run = ("run", _block(*block), "--threads", 1, "--repeat", 20, "--fusion")
        turns = [[report(*run, scheme) for scheme in ("classic", "full")] for _ in range(3)]
        sides = list(zip(*turns, strict=True))
        arithmetic = " to ".join(f"{side[0]['after']['flops'] / 1e6:.1f}" for side in sides)
        time = " to ".join(f"{min(turn['latency_ms']['median'] for turn in side):.2f}" for side in sides)
        yield [name, arithmetic, time]


def laws() -> None:
    print_table("Laws, on one thread, from `classic` to `full`", ["law", "MFLOP", "ms"], _rows())


def cost_model(models: Sequence[Path]) -> None:
    """Each model's cycles are scaled to its whole time, since the planner only ranks."""
    errors: list[float] = []
    for model in models:
        planned = report("plan", model, "--threads", 1)["kernels"]
        measured = report("run", model, "--threads", 1, "--repeat", 9, "--profile")["profile"]
        pairs = []
        for name in {tuple(kernel["nodes"]) for kernel in measured}:
            foretold, taken = ([k for k in side if tuple(k["nodes"]) == name] for side in (planned, measured))
            if len(foretold) == len(taken):  # `plan` leaves sizes open, and `run` fixes them
                pairs += [(a["cycles"], b["ms"]) for a, b in zip(foretold, taken, strict=True) if b["ms"] > 0.02]
        scale = sum(ms for _, ms in pairs) / sum(cycles for cycles, _ in pairs)
        errors += [abs(cycles * scale / ms - 1) for cycles, ms in pairs]
    median, worst = statistics.median(errors), statistics.quantiles(errors, n=10)[-1]
    print(f"\nCost model, {len(errors)} kernels: the median error is {median:.0%}; nine in ten are within {worst:.0%}")
