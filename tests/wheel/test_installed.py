"""The wheel, as pip installs it in a clean virtual environment of each Python. `./dev wheel` runs this.

REWEAVE_WHEEL is what pip is given: the file, or a git URL, for which each environment compiles all of Reweave.
"""

import importlib.machinery
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

PREFIX = Path(os.environ["CONDA_PREFIX"])
PYTHONS = {"3.11": PREFIX} | {folder.name: folder for folder in sorted(PREFIX.glob("pythons/*"))}
USE = Path(__file__).with_name("use.py")
# What manylinux lets a wheel expect, less libstdc++.
SYSTEM = re.compile(r"ld-linux|linux-vdso|lib(c|m|dl|rt|pthread|gcc_s)\.so")
MODEL = """<ir_version: 9, opset_import: ["" : 17]>
twice (float[4] x) => (float[4] y) {
    once = Relu(x)
    y = Relu(once)
}"""


def system_libstdcxx():
    listing = subprocess.check_output(["/sbin/ldconfig", "-p"], text=True)
    return re.search(r"libstdc\+\+\.so\.6 \(libc6,x86-64\) => (.*)", listing)[1]


class Installed:
    def __init__(self, folder):
        self.folder = folder
        self.python, self.command = folder / "venv/bin/python", folder / "venv/bin/reweave"

    @property
    def package(self):
        return next(self.folder.glob("venv/lib/python3.*/site-packages/reweave"))

    def run(self, *command, status=0, **variables):
        """With no trace of the development environment."""
        environment = {"PATH": os.defpath, "REWEAVE_CACHE_DIR": str(self.folder / "cache")} | variables
        done = subprocess.run(command, cwd=self.folder, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr[-4000:]
        return done


@pytest.fixture(scope="module", params=PYTHONS)
def installed(request, tmp_path_factory):
    made = Installed(tmp_path_factory.mktemp("the wheel"))
    made.run(PYTHONS[request.param] / "bin/python", "-m", "venv", "--without-pip", "venv")
    pip = [sys.executable, "-m", "pip", "--python", made.python, "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, os.environ["REWEAVE_WHEEL"], "onnxruntime"], cwd=made.folder, check=True)
    (made.folder / "twice.onnxtxt").write_text(MODEL)
    (made.folder / "right.rules").write_text("rule twice: Neg(Neg(x)) => x;\n")
    (made.folder / "wrong.rules").write_text("rule dropped: Relu(x) => x;\n")
    yield made
    shutil.rmtree(made.folder)


def test_a_published_model_is_optimised_and_run(installed):
    model = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    report = json.loads(installed.run(installed.command, "optimize", model, "-o", "smaller.onnx", "--json").stdout)
    assert report["nodes_after"] < report["nodes_before"]
    installed.run(installed.python, USE, "--published", model, "smaller.onnx")


def test_the_command_verifies_rules(installed):
    assert "twice: proved" in installed.run(installed.command, "verify", "right.rules").stdout
    refuted = installed.run(installed.python, "-m", "reweave", "verify", "wrong.rules", status=1)
    assert "dropped: refuted" in refuted.stdout


def test_only_a_picture_needs_graphviz(installed):
    installed.run(installed.command, "view", "twice.onnxtxt", "-o", "page.html", REWEAVE_DOT="absent")
    refused = installed.run(installed.command, "view", "twice.onnxtxt", "-o", "a.svg", status=1, REWEAVE_DOT="absent")
    assert "install Graphviz" in refused.stderr


@pytest.mark.parametrize("order", ["reweave onnx onnxruntime", "numpy onnx onnxruntime reweave", "onnxruntime reweave"])
def test_any_order_of_imports(installed, order):
    installed.run(installed.python, USE, *order.split())


@pytest.mark.parametrize("order", ["reweave onnx onnxruntime", "onnx onnxruntime reweave"])
def test_beside_the_same_libraries_from_conda(installed, order):
    """Conda's onnx loads the very libonnx and libprotobuf that the wheel holds copies of."""
    (installed.folder / "alone").mkdir(exist_ok=True)
    if not (link := installed.folder / "alone/reweave").exists():
        link.symlink_to(installed.package)
    if not any(link.glob(f"_native{importlib.machinery.EXTENSION_SUFFIXES[0]}")):
        pytest.skip("pip built it for another Python")
    installed.run(sys.executable, USE, *order.split(), PYTHONPATH=str(link.parent))


@pytest.mark.parametrize("program", ["python", "command"])
def test_no_symbol_crosses_the_border(installed, program):
    """Not even when the system's libstdc++ is loaded first and globally, as by PyTorch or a C++ program."""
    command = {
        "python": [installed.python, USE, "onnxruntime", "onnx", "reweave"],
        "command": [installed.package / "bin/reweave", "verify", "right.rules"],
    }[program]
    log = installed.run(*command, LD_PRELOAD=system_libstdcxx(), LD_BIND_NOW="1", LD_DEBUG="bindings").stderr
    inside, crossings = set(), set()
    for user, owner, symbol in re.findall(r"binding file (.*?) \[0\] to (.*?) \[0\]: \w+ symbol `(.*?)'", log):
        sides = [path.startswith(f"{installed.package}/") for path in (user, owner)]
        if all(sides):
            inside.add(re.split(r"[-.]", Path(owner).name)[0])
        elif any(sides) and not any(SYSTEM.match(Path(path).name) for path in (user, owner)):
            crossings.add(symbol)
    assert {"libstdc++", "libonnx", "libprotobuf", "libreweave_jit", "libz3"} <= inside
    # Python's program holds its own interface, and copies of the C library's variables.
    assert {symbol for symbol in crossings if not re.match("_?Py", symbol)} <= {"environ", "stderr", "stdin", "stdout"}


def test_the_licences_come_with_it(installed):
    folder = installed.package / "licenses"
    listed = set(re.findall(r"^(\S+) \S+, build ", (folder / "NOTICE").read_text(), re.MULTILINE))
    assert {"antlr-cpp-runtime", "libabseil", "libonnx", "libprotobuf", "libstdcxx", "libz3", "llvmdev"} <= listed
    found = {file.relative_to(folder).parts[0] for file in folder.glob("*/**/*") if file.is_file()}
    assert found == listed, "conda's package cache was cleaned; make the environment anew"
