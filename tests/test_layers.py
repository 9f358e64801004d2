"""The linter holds each folder to those below it."""

import runpy
from pathlib import Path

import pytest
from harness import ROOT

layering_faults = runpy.run_path(str(ROOT / ".ci/lint.py"))["layering_faults"]


def faults(root, source, header, spelling):
    for path, text in ((header, ""), (source, f'#include <vector>\n#include "{spelling}"\n')):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
    return layering_faults(root, Path(source))


@pytest.mark.parametrize(
    ("source", "header", "spelling"),
    [
        ("runtime/match/a.cpp", "runtime/rewrite/b.hpp", "rewrite/b.hpp"),
        ("runtime/match/a.cpp", "runtime/rewrite/b.hpp", "../rewrite/b.hpp"),
        ("runtime/ops/a.cpp", "runtime/io/b.hpp", "io/b.hpp"),
        ("runtime/codegen/a.hpp", "runtime/jit/b.hpp", "jit/b.hpp"),
        ("runtime/include/reweave/a.hpp", "runtime/graph/b.hpp", "graph/b.hpp"),
        ("compiler/verify/a.cpp", "runtime/fusion/b.hpp", "fusion/b.hpp"),
        ("compiler/check/a.cpp", "compiler/b.hpp", "compiler/b.hpp"),
        ("tools/view/a.cpp", "tools/edit/b.hpp", "tools/edit/b.hpp"),
        ("python/a.cpp", "cli/b.hpp", "cli/b.hpp"),
        ("cli/commands/a.cpp", "tests/b.hpp", "tests/b.hpp"),
    ],
)
def test_an_upward_or_sideways_include_is_a_fault(tmp_path, source, header, spelling):
    (fault,) = faults(tmp_path, source, header, spelling)
    assert fault.startswith(f"{source}:2: ")
    assert f"may not include {header}" in fault


@pytest.mark.parametrize(
    ("source", "header", "spelling"),
    [
        ("runtime/rewrite/a.cpp", "runtime/match/b.hpp", "match/b.hpp"),
        ("runtime/ops/a.cpp", "runtime/io/libonnx.hpp", "io/libonnx.hpp"),
        ("tools/driver/a.cpp", "runtime/fusion/b.hpp", "fusion/b.hpp"),
        ("cli/commands/a.cpp", "cli/b.hpp", "cli/b.hpp"),
        ("tests/unit/a.cpp", "cli/b.hpp", "cli/b.hpp"),
    ],
)
def test_a_downward_include_is_not(tmp_path, source, header, spelling):
    assert faults(tmp_path, source, header, spelling) == []


@pytest.mark.parametrize("folder", ["runtime/new", "compiler/new"])
def test_a_new_folder_needs_a_place(tmp_path, folder):
    (fault,) = faults(tmp_path, f"{folder}/a.cpp", "runtime/graph/b.hpp", "graph/b.hpp")
    assert "no place" in fault
