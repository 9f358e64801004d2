"""Reads tests/rules/*.cases, in which each case is

    fires RULE [at OPSET] [LEVEL]: graph -> operators that are left
    spares RULE [at OPSET] [LEVEL]: graph

The graph is written as graphs.py describes, and indented lines continue a case. A line `let NAME = ...` defines
something for all the later cases of its file.
"""

import re
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

DEFAULT_OPSET = 18
CASE = re.compile(r"(fires|spares) (\w+)(?: at (\d+))?(?: (fast|lossy))?:\s(.*?)(?:\s+-> (.*))?", re.DOTALL)


@dataclass
class Case:
    path: Path
    line: int
    text: str
    fires: bool
    rule: str
    opset: int
    numerics: str
    prelude: str
    source: str
    leaves: str | None

    def __str__(self):
        return f"{self.path.stem}:{self.line}:{self.rule}"


def read_cases(path):
    content, prelude = path.read_text(), ""
    for entry in re.finditer(r"^[^#\s].*(?:\n +\S.*)*", content, re.MULTILINE):
        line, text = content.count("\n", 0, entry.start()) + 1, " ".join(entry[0].split())
        if text.startswith("let "):
            prelude += text.removeprefix("let ") + "\n"
            continue
        parts = CASE.fullmatch(text)
        assert parts, f"{path}:{line}: not a case"
        kind, rule, opset, level, source, leaves = parts.groups()
        opset, numerics = int(opset or DEFAULT_OPSET), level or "rounding"
        yield Case(path, line, entry[0], kind == "fires", rule, opset, numerics, prelude, source, leaves)


CASES = [case for path in sorted((ROOT / "tests/rules").glob("*.cases")) for case in read_cases(path)]
