"""Every command at a usual size and at ten times that. A ratio far above 10 shows work that is not linear."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from measure import REWEAVE, WORK, command, print_table
from onnx import numpy_helper

NODES = 1200  # ten times this is near the most that `view` draws
RULES = 100
HEADER = '<ir_version: 10, opset_import: ["" : 18, "local" : 1]>\n'
SHAPE = "float[n,4,2,2]"


def names(stem: str, count: int, kind: str = "") -> str:
    return ", ".join(f"{kind} {stem}{i}" for i in range(count))


def block(i: int, source: str, result: str) -> str:
    """Four nodes, of which the standard rules remove one. `c<i>` is a place to cut at."""
    return f"""[conv{i}] c{i} = Conv ({source}, w{i}) [copy{i}] d{i} = Identity (c{i})
        [act{i}] e{i} = Tanh (d{i}) [join{i}] {result} = Add (e{i}, c{i}) """


def deep(blocks: int) -> str:
    nodes = "".join(block(i, f"x{i}", f"x{i + 1}") for i in range(blocks))
    return f"g ({SHAPE} x0) => ({SHAPE} y0) {{ {nodes} y0 = Neg (x{blocks}) }}"


def wide(blocks: int) -> str:
    nodes = "".join(block(i, f"x{i}", f"y{i}") for i in range(blocks))
    return f"g ({names('x', blocks, SHAPE)}) => ({names('y', blocks, SHAPE)}) {{ {nodes} }}"


def fanned(blocks: int) -> str:
    nodes = "".join(block(i, "x0", f"z{i}") for i in range(blocks))
    return f"g ({SHAPE} x0) => ({SHAPE} y0) {{ {nodes} y0 = Sum ({names('z', blocks)}) }}"


def branched(blocks: int) -> str:
    def branch(op: str) -> str:
        nodes = " ".join(f"{op}{i} = {op} (c{i})" for i in range(blocks))
        return f"b () => ({names(op, blocks, SHAPE)}) {{ {nodes} }}"

    nodes = " ".join(f"c{i} = Conv (x0, w{i}) y{i} = local.Twice (z{i})" for i in range(blocks))
    return f"""g ({SHAPE} x0, bool flag) => ({names("y", blocks, SHAPE)}) {{ {nodes}
        {names("z", blocks)} = If (flag) <then_branch = {branch("Neg")}, else_branch = {branch("Abs")}> }}
        <domain: "local", opset_import: ["" : 18]> Twice (a) => (b) {{ b = Add (a, a) }}"""


GRAPHS: dict[str, Callable[[int], str]] = {
    "a chain": deep,
    "many inputs and outputs": wide,
    "one value with many readers": fanned,
    "an If with many results, and calls": branched,
}


def write_model(text: str, blocks: int, folder: Path) -> Path:
    model = onnx.parser.parse_model(HEADER + text)
    generator = np.random.default_rng(0)
    for i in range(blocks):
        weights = (0.1 * generator.standard_normal((4, 4, 1, 1))).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, f"w{i}"))
    (folder / "samples").mkdir(parents=True, exist_ok=True)
    for value in model.graph.input:
        sample = np.array(True) if value.name == "flag" else generator.standard_normal((1, 4, 2, 2), np.float32)
        np.save(folder / "samples" / f"{value.name}.npy", sample)
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


def model_commands(model: Path, blocks: int) -> dict[str, Sequence[object]]:
    out, rules = model.with_name("out.onnx"), model.with_name("one.rules")
    rules.write_text("pattern Activated = Tanh(Identity(Conv(..)));\n")
    cuts = ",".join(f"c{i}" for i in range(blocks))
    return {
        "info": ["info", model],
        "audit": ["audit", model],
        "edit --outputs": ["edit", model, "-o", out, "--outputs", cuts],
        "edit --inputs": ["edit", model, "-o", out, "--inputs", cuts, "--outputs", cuts],
        "edit --append": ["edit", model, "-o", out, "--append", model, "--connect", "y0=x0"],
        "compare": ["compare", model, model],
        "view": ["view", model, "-o", model.with_name("page.html")],
        "compare --layers": ["compare", model, model, "--layers"],
        "match": ["match", model, "-r", rules],
        "optimize": ["optimize", model, "-o", out],
        "optimize --opset": ["optimize", model, "-o", out, "--no-std", "--opset", 21],
        "optimize --check": ["optimize", model, "-o", out, "--check"],
        "optimize --target": ["optimize", model, "-o", out, "--target", "onnxruntime"],
        "convert --fp16": ["convert", model, "-o", out, "--fp16"],
        "convert --keep": ["convert", model, "-o", out, "--fp16", "--keep", "Conv"],
        "convert --int8": ["convert", model, "-o", out, "--int8", "--calibrate", model.with_name("samples")],
        "convert --int8 --dynamic": ["convert", model, "-o", out, "--int8", "--dynamic"],
        "convert --pad-channels": ["convert", model, "-o", out, "--pad-channels", 8],
        "plan": ["plan", model, "--dim", "n=1"],
        "run": ["run", model, "--threads", 1],
    }


def rule_commands(count: int, folder: Path) -> dict[str, Sequence[object]]:
    folder.mkdir(parents=True, exist_ok=True)
    rules = folder / "many.rules"
    rules.write_text("".join(f"rule r{i}: Neg(Neg(x: f32) * {i + 2}) => x * {i + 2};\n" for i in range(count)))
    tests = folder / "tested.rules"
    cases = (f"test t{i}: Neg(Neg(x: f32[2]) * {i + 2}) => x * {i + 2};\n" for i in range(count))
    tests.write_text("rule r: Neg(Neg(x) * k) => x * k;\n" + "".join(cases))
    return {
        "test": ["test", tests],
        "check": ["check", rules],
        "compile": ["compile", rules, "-o", folder / "many.rwa"],
        "fmt": ["fmt", rules],
        "verify": ["verify", rules, "--instances", 10],
    }


def rows(
    usual: dict[str, Sequence[object]], large: dict[str, Sequence[object]], only: Sequence[str]
) -> Iterator[list[str]]:
    for name in usual:
        if only and name.split()[0] not in only:
            continue
        small, big = (command(REWEAVE, *arguments[name]) for arguments in (usual, large))
        yield [
            f"`{name}`",
            f"{small.cpu_seconds:.2f}",
            f"{big.cpu_seconds:.2f}",
            f"{big.cpu_seconds / small.cpu_seconds:.1f}x",
            f"{small.peak_bytes / 1e6:.0f}",
            f"{big.peak_bytes / 1e6:.0f}",
        ]


def run(only: Sequence[str]) -> None:
    header = ["command", "CPU s", "CPU s at 10x", "ratio", "MB", "MB at 10x"]
    for title, graph in GRAPHS.items():
        usual, large = (
            model_commands(write_model(graph(blocks), blocks, WORK / f"{graph.__name__}{blocks}"), blocks)
            for blocks in (NODES // 4, 10 * NODES // 4)
        )
        print_table(f"Scaling from {NODES:,} nodes: {title}", header, rows(usual, large, only))
    usual, large = (rule_commands(count, WORK / f"rules{count}") for count in (RULES, 10 * RULES))
    print_table(f"Scaling from {RULES} rules", header, rows(usual, large, only))
