"""Each tests/errors/NAME.rules must make `check` say exactly what NAME.expected holds.

REWEAVE_UPDATE=1 writes the expected files instead; read the difference before committing it.
"""

import os
import pty
import subprocess

import pytest
from harness import REWEAVE, ROOT, attempt, refusal, reweave

CASES = ROOT / "tests/errors"
RULE = "/// Größe → \U0001d465\nrule twice:\n\u00a0   Relu(r @ Relu(_)) => r;\n"


@pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.rules")))
def test_diagnostics(name):
    done = attempt("check", f"{name}.rules", cwd=CASES)
    expected = CASES / f"{name}.expected"
    if os.environ.get("REWEAVE_UPDATE"):
        expected.write_text(done.stderr)
    assert done.stderr == expected.read_text()
    assert done.returncode == (1 if ": error: " in done.stderr else 0)


def test_every_file_is_checked(tmp_path):
    good = tmp_path / "good.rules"
    good.write_text(RULE)
    done = attempt("check", tmp_path / "absent.rules", CASES / "unbound-variable.rules", tmp_path, good)
    assert done.returncode == 1
    assert "absent.rules" in done.stderr
    assert "'missing' is unbound" in done.stderr
    assert done.stdout == f"{good}: ok, 1 rule\n"


def test_colour_on_a_terminal():
    ours, theirs = pty.openpty()
    command = [REWEAVE, "check", CASES / "unbound-variable.rules"]
    subprocess.run(command, stderr=theirs, env={"TERM": "xterm"}, timeout=60)
    assert b"\x1b[1;31merror: " in os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_encodings_read_the_same(tmp_path, encoding, mark, line_end):
    text = RULE + "rule wrong: /* é */ Rleu(x) => x;\n"
    path = tmp_path / "saved.rules"
    path.write_text(text)
    expected = refusal("check", path)
    assert ":4:21: error" in expected
    path.write_bytes((mark + text.replace("\n", line_end)).encode(encoding))
    assert refusal("check", path) == expected


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(RULE.encode("utf-32"), "UTF-32", id="utf-32"),
        pytest.param("// Größe\n".encode("latin-1"), "not UTF-8", id="latin-1"),
        pytest.param(RULE.encode("utf-16")[:-1], "UTF-16", id="truncated"),
        pytest.param(b"\x08\x09\x12\x00\x00\xff", "binary", id="binary"),
    ],
)
def test_other_encodings_are_named(tmp_path, data, cause):
    (tmp_path / "saved.rules").write_bytes(data)
    assert cause in refusal("check", tmp_path / "saved.rules")


def sums_of_products(depth):
    return "x" if depth == 0 else f"({sums_of_products(depth - 1)} + a + b) * c * d"


PAST_LIMITS = {
    "brackets": ("pattern P = " + "Relu(" * 5000 + "x" + ")" * 5000 + ";", "nested more than 200"),
    "sum": ("pattern P = x" + " + x" * 5000 + ";", "nested more than 200"),
    "negations": ("pattern P = " + "-" * 5000 + "x;", "nested more than 200"),
    "fields": ("pattern P = x where x" + ".a" * 5000 + ";", "nested more than 200"),
    "type": ("param p: " + "[" * 5000 + "int" + "]" * 5000 + ";", "nested more than 200"),
    "length": ("pattern P = x" + " | x" * 30000 + ";", "longer than 50000"),
    "variables": ("pattern P = Sum(" + ", ".join(f"v{i}" for i in range(2000)) + ");", "more than 1000 variables"),
    "widening": (f"law associative Add, Mul; pattern P = {sums_of_products(25)};", "grows too large"),
    "size": (" " * (5 << 20), "larger than"),
    "errors": ("rule;\n" * 5000, "only the first 200"),
}


@pytest.mark.parametrize("name", PAST_LIMITS)
def test_limits(tmp_path, name):
    text, cause = PAST_LIMITS[name]
    (tmp_path / "large.rules").write_text(text)
    message = refusal("check", tmp_path / "large.rules")
    assert cause in message
    assert max(map(len, message.splitlines())) < 500


def test_import_depth(tmp_path):
    for i in range(100):
        (tmp_path / f"{i}.rules").write_text(f'import "{i + 1}.rules";')
    assert "nested more than 64" in refusal("check", tmp_path / "0.rules")


def test_long_chains_of_declarations_are_no_nesting(tmp_path):
    lines = [f"pattern P{i}(x) = Relu(P{i + 1}(x));\nclass C{i} = C{i + 1};" for i in range(2000)]
    (tmp_path / "chain.rules").write_text("\n".join([*lines, "pattern P2000(x) = x | Tanh(P0(x)); class C2000 = Abs;"]))
    assert "ok" in reweave("check", tmp_path / "chain.rules")
