"""Rewriting throughput beside onnxscript's rewriter, and the time to compile many rules."""

import itertools
import json
import time
from pathlib import Path
from typing import Any

import onnx
from measure import REWEAVE, ROOT, WORK, command, print_table, report
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

RULES = ROOT / "bench/throughput.rules"
# Most rules of a real set do not fire on a given node. Each of these says op(op(x)) = op(x), or = x.
IDEMPOTENT = ("Abs", "Ceil", "Floor", "Round", "Sign", "Identity")
INVOLUTIONS = ("Neg", "Not", "Reciprocal", "BitwiseNot")
BLOCKS = 2_000
NODES_IN, NODES_OUT = 15, 12


def chain(blocks: int) -> Path:
    """Each block has 15 nodes, and each of the three rules fires in it once."""
    nodes = []
    for block in range(blocks):
        ops = "Relu Relu Tanh Sin Neg Add Cos Exp Transpose Transpose Abs Sigmoid Mul Erf Sqrt".split()  # noqa: SIM905
        names = [f"v{block * len(ops) + i}" for i in range(len(ops) + 1)]
        for i, op in enumerate(ops):
            inputs = [names[0], names[i]] if op in ("Add", "Mul") else [names[i]]
            attributes: dict[str, Any] = {"perm": [1, 2, 0]} if op == "Transpose" else {}
            nodes.append(make_node(op, inputs, [names[i + 1]], **attributes))
    ends = [[make_tensor_value_info(name, onnx.TensorProto.FLOAT, [4, 4, 4])] for name in ("v0", nodes[-1].output[0])]
    path = WORK / f"chain{blocks}.onnx"
    graph = make_graph(nodes, "chain", ends[0], ends[1])
    onnx.save(make_model(graph, opset_imports=[make_opsetid("", 18)], ir_version=9), path)
    return path


def more_rules() -> Path:
    lines = [f"rule {op.lower()}_twice: {op}(r @ {op}(_)) => r;" for op in IDEMPOTENT]
    lines += [f"rule {op.lower()}_cancels: {op}({op}(x)) => x;" for op in INVOLUTIONS]
    path = WORK / "more.rules"
    path.write_text("\n".join([RULES.read_text(), *lines]))
    return path


def onnxscript_ms(path: Path, more: bool) -> float:
    """Like `rewrite_ms`, without loading and saving."""
    from onnxscript import ir
    from onnxscript.rewriter import pattern

    def merged(op: Any, x: Any, p: Any, q: Any) -> Any:
        return op.Transpose(x, perm=[p.as_ints()[axis] for axis in q.as_ints()])

    def twice(name: str, result: str) -> Any:
        return pattern.RewriteRule(
            lambda op, x: getattr(op, name)(getattr(op, name)(x)), lambda op, x: getattr(op, result)(x)
        )

    rules = [
        twice("Relu", "Relu"),
        pattern.RewriteRule(lambda op, a, b: op.Add(a, op.Neg(b)), lambda op, a, b: op.Sub(a, b)),
        pattern.RewriteRule(lambda op, x, p, q: op.Transpose(op.Transpose(x, perm=p), perm=q), merged),
    ]
    if more:
        rules += [twice(name, name) for name in IDEMPOTENT] + [twice(name, "Identity") for name in INVOLUTIONS]
    model = ir.serde.deserialize_model(onnx.load(path))
    start = time.perf_counter()
    pattern.RewriteRuleSet(rules).apply_to_model(model)
    elapsed = time.perf_counter() - start
    if len(model.graph) != BLOCKS * NODES_OUT:
        raise RuntimeError(f"onnxscript left {len(model.graph)} nodes")
    return 1000 * elapsed


def reweave_run(path: Path, blocks: int, rules: Path = RULES) -> tuple[float, int]:
    """Milliseconds of rewriting, and the peak memory of the whole command."""
    done = command(REWEAVE, "optimize", path, "-o", WORK / "out.onnx", "-r", rules, "--no-std", "--json")
    result = json.loads(done.output)
    if result["nodes_after"] != blocks * NODES_OUT:
        raise RuntimeError(f"Reweave left {result['nodes_after']} nodes")
    return result["rewrite_ms"], done.peak_bytes


def compile_seconds(count: int) -> float:
    ops = ("Abs", "Neg", "Exp", "Log", "Cos", "Erf", "Sqrt", "Ceil", "Floor", "Sign")
    chains = itertools.islice(itertools.product(ops, repeat=3), count)
    rules = (f"rule r{i}: Sin({a}({b}({c}(x))) + y) where x.rank > 1 => Tanh(y);" for i, (a, b, c) in enumerate(chains))
    (WORK / "many.rules").write_text("\n".join(rules))
    return min(command(REWEAVE, "compile", WORK / "many.rules").seconds for _ in range(3))


def region_figures(blocks: int) -> str:
    """Every other operator of the chain can be offloaded, and the residual edges pass those that cannot."""
    rules, model = WORK / "regions.rules", chain(blocks)
    rules.write_text('rule offload: region(Relu | Tanh | Neg | Add | Exp | Transpose | Mul) => outline("npu", "Part");')
    runs = [report("optimize", model, "-o", WORK / "out.onnx", "-r", rules, "--no-std") for _ in range(3)]
    seconds = min(run["rewrite_ms"] for run in runs) / 1000
    return f"Outlining {runs[0]['fired']['offload']:,} regions of {blocks * NODES_IN:,} nodes takes {seconds:.2f} s."


def _row(model: Path, rules: Path) -> list[str]:
    more = rules != RULES
    theirs, ours = [], []
    for _ in range(7):
        theirs.append(onnxscript_ms(model, more))
        ours += [reweave_run(model, BLOCKS, rules)[0] for _ in range(3)]
    count = 3 + (len(IDEMPOTENT) + len(INVOLUTIONS) if more else 0)
    rate = BLOCKS * NODES_IN / min(ours) / 1000
    return [f"{count}", f"{min(theirs):.0f}", f"{min(ours):.1f}", f"{rate:.2f}", f"{min(theirs) / min(ours):.0f}x"]


def run() -> None:
    small, large = chain(BLOCKS), chain(10 * BLOCKS)
    nodes = BLOCKS * NODES_IN
    header = ["rules", "onnxscript, ms", "Reweave, ms", "million nodes/s", "speed"]
    print_table(f"Rewriting {nodes:,} nodes", header, (_row(small, rules) for rules in (RULES, more_rules())))

    command(REWEAVE, "compile", RULES, "-o", WORK / "throughput.rwa")
    both = command(REWEAVE.parent / "bench/bench_generated", small, WORK / "throughput.rwa")
    generated, archive = map(float, both.output.split())
    print(f"\nThrough the library, generated C++ takes {generated:.1f} ms and the `.rwa` {archive:.1f} ms.")
    memory = (reweave_run(large, 10 * BLOCKS)[1] - reweave_run(small, BLOCKS)[1]) / (9 * nodes)
    print(f"Peak memory of the command grows by {memory:.0f} bytes for each node.")
    print(f"Compiling 1,000 rules takes {compile_seconds(1000):.2f} s.")
    print(region_figures(100_005 // NODES_IN))
