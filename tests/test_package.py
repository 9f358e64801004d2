"""The installed package serves a project outside the checkout, from wherever it is moved to."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import REWEAVE, ROOT, assert_equivalent, load

BUILD = Path(REWEAVE).parent
CMAKE, NINJA = shutil.which("cmake"), shutil.which("ninja")
# No trace of the development environment.
BARE = {"PATH": os.defpath}


def run(*command, **options):
    done = subprocess.run([str(word) for word in command], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def libraries(program):
    """Where each shared library of the program is found."""
    lines = (line.split() for line in run("ldd", program, env=BARE).splitlines())
    return {words[0]: words[2] for words in lines if "=>" in words}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("package")
    run(CMAKE, "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved here")
    shutil.rmtree(folder)


def test_the_command_needs_only_the_package_and_the_system(prefix, tmp_path):
    for name, path in libraries(prefix / "bin/reweave").items():
        assert path.startswith((str(prefix.parent), "/lib", "/usr/lib")), name
    (tmp_path / "my.rules").write_text("import std.standard;\n")
    model = ROOT / "examples/consumer/model.onnxtxt"
    run(prefix / "bin/reweave", "optimize", model, "-o", "out.onnx", "-r", "my.rules", cwd=tmp_path, env=BARE)
    assert_equivalent(load(model), load(tmp_path / "out.onnx"))


def test_the_consumer_builds_runs_and_follows_its_imports(prefix, tmp_path):
    source, build = shutil.copytree(ROOT / "examples/consumer", tmp_path / "the source"), tmp_path / "build"
    # The system's compiler where there is one, since a user's need not be the one that built Reweave.
    compiler = shutil.which("g++", path=os.defpath) or shutil.which("c++")
    tools = [f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_MAKE_PROGRAM={NINJA}", "-G", "Ninja"]
    run(CMAKE, "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}", *tools, env=BARE)

    def build_and_run():
        run(CMAKE, "--build", build, env=BARE)
        return run(build / "consumer", source / "model.onnxtxt", tmp_path / "out.onnx", env=BARE).splitlines()

    assert build_and_run() == [
        "dense comes from dense",
        "wide comes from dense",
        "ids comes from dense",
        "relu_twice fired 1",
        "use_silu fired 1",
        "Gemm Cast Cast Relu Silu Mul ",
    ]
    assert_equivalent(load(source / "model.onnxtxt"), load(tmp_path / "out.onnx"))
    names = " ".join(libraries(build / "consumer")).lower()
    assert "reweave_runtime" in names
    assert "llvm" not in names
    assert "antlr" not in names

    prepared = run(build / "prepare", source / "model.onnxtxt", tmp_path / "half.onnx", env=BARE)
    assert prepared.splitlines() == ["use_silu never fired", "features agrees at 0.01", "features differs at 1e-07"]
    assert load(tmp_path / "half.onnx").graph.input[0].type.tensor_type.shape.dim[0].dim_value == 1

    (source / "casts.rules").write_text("pattern Casts(x) = Cast(x, ..);\n")
    assert [line for line in build_and_run() if "comes from" in line] == ["wide comes from dense"]
