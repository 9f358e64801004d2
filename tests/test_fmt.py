"""`reweave fmt`: the layout in tests/format/, and what must hold on every rule file of the project.

REWEAVE_UPDATE=1 rewrites the expected files.
"""

import os
import random
import re
import shutil

import pytest
from harness import ROOT, attempt, refusal, reweave, seeds

FOLDERS = ("rules", "examples", "bench", "tests")
FILES = sorted(path.relative_to(ROOT) for folder in FOLDERS for path in (ROOT / folder).rglob("*.rules"))
TOKEN = re.compile(
    r'//.*|/\*[\s\S]*?\*/|"(?:[^"\\\n]|\\.)*"|\d+(?:\.\d+)?(?:[eE][+-]?\d+)?|\w+|<=>|\.\.\.?|[-=]>|[:=!<>]=|&&|\|\||\?\?|\S'
)
MESSY, TIDY = "// é\nrule   r :Neg( x )=>x ;\n", "// é\nrule r: Neg(x) => x;\n"


def tokens(text):
    return [token.rstrip() for token in TOKEN.findall(text)]


def format_all(paths):
    """Those that have a syntax error are left out."""
    done = attempt("fmt", *paths)
    return [path for path in paths if f"{path}:" not in done.stderr]


@pytest.fixture
def copies(tmp_path):
    for path in FILES:
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / path, tmp_path / path)
    return [tmp_path / path for path in FILES]


@pytest.mark.parametrize("path", sorted(ROOT.glob("tests/format/*.rules")), ids=lambda path: path.stem)
def test_layout(path):
    formatted, expected = reweave("fmt", "-", input=path.read_text()), path.with_suffix(".expected")
    if os.environ.get("REWEAVE_UPDATE"):
        expected.write_text(formatted)
    assert formatted == expected.read_text()


def test_every_file_keeps_its_comments_and_meaning_and_settles(copies):
    before = {path: path.read_text() for path in copies}
    formatted = format_all(copies)
    assert all("errors" in path.parts for path in set(copies) - set(formatted))
    reweave("fmt", "--check", *formatted)
    for original, path in zip(FILES, copies, strict=True):
        text = path.read_text()
        assert tokens(text) == tokens(before[path]), path
        assert path in formatted or text == before[path]
        if path in formatted and text != before[path]:
            assert all(len(line) <= 120 or "//" in line for line in text.splitlines()), path
            cores = [attempt("compile", "--emit", "core", file).stdout for file in (ROOT / original, path)]
            assert cores[0] == cores[1], path


@pytest.mark.parametrize("seed", seeds(2))
def test_the_layout_does_not_depend_on_the_white_space(copies, seed):
    generator, paths, results = random.Random(seed), format_all(copies), []
    words = {path: [token for token in tokens(path.read_text()) if token[:2] not in ("//", "/*")] for path in paths}
    for spaces in ([" "], [" ", "\n", "\t", "  \n   "]):
        for path in paths:
            path.write_text("".join(word + generator.choice(spaces) for word in words[path]))
        reweave("fmt", *paths)
        results.append([path.read_text() for path in paths])
    assert results[0] == results[1]


@pytest.mark.parametrize("seed", seeds(3))
def test_comments_anywhere_stay_and_settle(copies, seed):
    generator, paths = random.Random(seed), format_all(copies)
    gaps = [" // a \n", "\n// b\n", " /* c */ ", " /* d\n e */ ", "\n\n/* f */\n\n", "\n/* g */ /* h */ ", "\n\n\n"]
    gaps += [" "] * 5 ** (seed % 3 + 1)
    texts = {}
    for path in paths:
        words = [word + "\n" * word.startswith("//") for word in tokens(path.read_text())]
        texts[path] = "".join(word + generator.choice(gaps) for word in words)
        path.write_text(texts[path])
    reweave("fmt", *paths)
    reweave("fmt", "--check", *paths)
    assert [path for path in paths if tokens(path.read_text()) != tokens(texts[path])] == []


def test_check_changes_nothing_and_a_faulty_file_stops_no_other(tmp_path):
    messy, broken = tmp_path / "messy.rules", tmp_path / "broken.rules"
    messy.write_text(MESSY)
    broken.write_text("rule   r: Neg(x => x;")
    done = attempt("fmt", "--check", messy)
    assert (done.returncode, done.stdout, messy.read_text()) == (1, f"{messy}:2: not formatted\n", MESSY)
    message = refusal("fmt", broken, tmp_path / "missing.rules", messy)
    assert "broken.rules:1:17: error" in message and "missing.rules" in message
    assert (broken.read_text(), messy.read_text()) == ("rule   r: Neg(x => x;", TIDY)


@pytest.mark.parametrize(("encoding", "written"), [("utf-8",) * 2, ("utf-8-sig",) * 2, ("utf-16", "utf-8")])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_line_ends_and_a_bom_stay(tmp_path, encoding, written, end):
    path = tmp_path / "my.rules"
    path.write_text(TIDY, encoding, newline=end)
    reweave("fmt", "--check", path)
    path.write_text(MESSY, encoding, newline=end)
    reweave("fmt", path)
    assert path.read_bytes() == TIDY.replace("\n", end).encode(written)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "// only this",
        f"pattern P = {'SomeOperator(a, ' * 190}x{')' * 190};",
        f"param p: [int] = [{'12345, ' * 20000}1];",
        "pattern P = " + " | ".join(["Op(some_input + " * 11 + "x" + ", b)" * 11] * 100) + ";",
        f'param p: string = "{"x" * 300}";',
    ],
    ids=["empty", "comment", "deep", "wide", "bushy", "unbreakable"],
)
def test_extremes_settle(text):
    formatted = reweave("fmt", "-", input=text)
    assert tokens(formatted) == tokens(text) and reweave("fmt", "-", input=formatted) == formatted
