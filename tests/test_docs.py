"""Every rules block in the documentation compiles on its own, and the tutorial's commands do what it says."""

import re
import shlex

import pytest
from harness import ROOT, attempt, load, operators, reweave

PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/**/*.md")])
TUTORIAL = (ROOT / "docs/tutorial.md").read_text()


def rule_blocks():
    for page in PAGES:
        text = page.read_text()
        for block in re.finditer(r"^ *```rules\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE):
            line = text.count("\n", 0, block.start()) + 1
            yield pytest.param(block[1], id=f"{page.name}:{line}")


@pytest.mark.parametrize("block", list(rule_blocks()))
def test_block_compiles_without_warnings(tmp_path, block):
    (tmp_path / "block.rules").write_text(block)
    done = attempt("check", tmp_path / "block.rules")
    assert (done.returncode, done.stderr) == (0, "")


def test_reference_lists_every_builtin():
    table = (ROOT / "runtime/include/reweave/detail/builtins.hpp").read_text()
    reference = (ROOT / "docs/language.md").read_text()
    names = re.findall(r'X\(\w+, "(\.?[a-z_]+)"', table)
    assert len(names) > 30
    assert [name for name in names if not re.search(rf"(?:`|`x| ){re.escape(name)}[(` ]", reference)] == []


def run_step(number, folder):
    section = re.search(rf"^## {number}\. .*?(?=^## )", TUTORIAL, re.DOTALL | re.MULTILINE)[0]
    (folder / "my.rules").write_text(re.search(r"```rules\n(.*?)```", section, re.DOTALL)[1])
    (folder / "examples").symlink_to(ROOT / "examples")
    reweave("fmt", "--check", folder / "my.rules")
    lines = re.search(r"```sh\n(.*?)```", section, re.DOTALL)[1].splitlines()
    return "".join(reweave(*shlex.split(line)[1:], cwd=folder) for line in lines)


@pytest.mark.parametrize(("step", "words"), [(1, ["Activated", "once", "conv1", "image"]), (2, ["Plain", "conv2"])])
def test_tutorial_matches(tmp_path, step, words):
    output = run_step(step, tmp_path)
    assert all(word in output for word in words), output


def test_tutorial_tests_and_verifies(tmp_path):
    output = run_step(4, tmp_path)
    assert all(part in output for part in ("2 passed, 0 failed", "relu_twice: proved", "steps.html: 1 rewrite")), output
    (tmp_path / "my.rules").write_text("rule relu_twice: Relu(r @ Neg(_)) => r;")
    assert "refuted" in attempt("verify", tmp_path / "my.rules").stdout


@pytest.mark.parametrize(
    ("step", "result"),
    [
        (3, "Conv Relu Conv Mul Cast Cast"),
        (5, "Conv Relu Relu Conv Cast Cast"),
        (6, "Conv Relu Relu Conv Mul"),
        (7, "QuantizeLinear DequantizeLinear Conv Relu Relu QuantizeLinear DequantizeLinear Conv Mul Cast Cast"),
    ],
)
def test_tutorial_rewrites(tmp_path, step, result):
    run_step(step, tmp_path)
    assert operators(load(tmp_path / "out.onnxtxt")) == result.split()
