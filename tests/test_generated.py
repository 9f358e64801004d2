"""Generated C++, the archive and the rule text are three forms of one matcher."""

import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from harness import REWEAVE, ROOT, load, operators, refusal, reweave

BUILD = Path(REWEAVE).parent
DRIVER = BUILD / "tests/generated/rewrite_generated"
FIXTURES = ROOT / "tests/fixtures"
CASES = [case for case in sorted((ROOT / "tests/language").glob("*.rules")) if "// becomes:" in case.read_text()]
MODELS = sorted(path for folder in ("hazards", "algebra") for path in (ROOT / "tests" / folder).glob("*.onnxtxt"))


def optimized(folder, model, *flags):
    reweave("optimize", model, "-o", folder / "out.onnx", *flags)
    return (folder / "out.onnx").read_bytes()


def generated(folder, name, model, *flags):
    subprocess.run([DRIVER, name, model, folder / "generated.onnx", *flags], check=True)
    return (folder / "generated.onnx").read_bytes()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.stem)
def test_three_forms_give_the_same_bytes(case, tmp_path):
    model = case.with_suffix(".onnxtxt")
    level = next(iter(re.findall(r"--numerics (\w+)", case.read_text())), "rounding")
    reweave("compile", case, "-o", tmp_path / "rules.rwa")
    expected = optimized(tmp_path, model, "--no-std", "--numerics", level, "-r", case)
    assert optimized(tmp_path, model, "--no-std", "--numerics", level, "-r", tmp_path / "rules.rwa") == expected
    assert generated(tmp_path, case.stem, model, level) == expected


def test_three_forms_of_the_standard_rules(tmp_path):
    from networks import network

    source, archive = ROOT / "rules/standard.rules", tmp_path / "standard.rwa"
    reweave("compile", source, "-o", archive)
    networks = [network(name).model for name in ("resnet18", "mobilenet_v2", "vit_tiny")]
    assert MODELS
    for model in [*MODELS, *networks]:
        assert generated(tmp_path, "standard", model, "rounding", "--simplify") == optimized(tmp_path, model), model
    for model in [*MODELS[::8], *networks]:
        expected = optimized(tmp_path, model, "--no-std", "-r", source)
        assert optimized(tmp_path, model, "--no-std", "-r", archive) == expected, model
        assert generated(tmp_path, "standard", model, "rounding") == expected, model


def emit(folder, rules):
    folder.mkdir(exist_ok=True)
    reweave("compile", rules, "--emit", "cpp", "-o", folder)
    return [(folder / rules.with_suffix(suffix).name).read_bytes() for suffix in (".hpp", ".cpp")]


def test_output_does_not_depend_on_the_run_or_the_folder(tmp_path):
    copy = Path(shutil.copy(FIXTURES / "awkward.rules", tmp_path))
    assert emit(tmp_path / "a", FIXTURES / "awkward.rules") == emit(tmp_path / "b", copy)


@pytest.mark.parametrize("compiler", ["c++", "clang++"])
def test_awkward_names_compile_cleanly_and_an_extern_fn_must_be_defined(compiler, tmp_path):
    emit(tmp_path, FIXTURES / "awkward.rules")
    (tmp_path / "main.cpp").write_text(
        '#include "awkward.cpp"\n'
        "int main() { return awkward::class_().new_ || awkward::rules().rule_names().empty(); }\n"
    )
    flags = ["-std=c++20", "-Wall", "-Wextra", "-Wpedantic", "-Werror", f"-I{ROOT}/runtime/include"]
    subprocess.run([compiler, *flags, "-c", "main.cpp"], cwd=tmp_path, check=True)
    link = [compiler, "main.o", BUILD / "runtime/libreweave_runtime.so"]
    done = subprocess.run(link, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode != 0
    assert "awkward::delete_(" in done.stderr


def test_any_file_name_gives_a_namespace_that_compiles(tmp_path):
    spaces = {"time": "time_", "log": "log_", "size_t": "size_t_", "EINVAL": "EINVAL_", "3 d": "n3_d", "timer": "timer"}
    for stem in spaces:
        (tmp_path / f"{stem}.rules").write_text("rule r: Relu(r @ Relu(_)) => r;")
        emit(tmp_path, tmp_path / f"{stem}.rules")
    uses = "".join(f'#include "{stem}.cpp"\nauto* use_{space} = {space}::rules;\n' for stem, space in spaces.items())
    (tmp_path / "main.cpp").write_text("#include <cmath>\n" + uses)
    flags = ["-std=c++20", "-fsyntax-only", f"-I{ROOT}/runtime/include"]
    subprocess.run(["clang++", *flags, "main.cpp"], cwd=tmp_path, check=True)


def test_the_command_refuses_an_extern_fn(tmp_path):
    consumer = ROOT / "examples/consumer"
    for command in (["match"], ["optimize", "-o", tmp_path / "out.onnx"]):
        message = refusal(*command, consumer / "model.onnxtxt", "-r", consumer / "my_rules.rules")
        assert "extern fn 'device_fuses'" in message
    assert not (tmp_path / "out.onnx").exists()


def test_an_archive_of_format_version_2_still_works(tmp_path):
    model = FIXTURES / "version1.onnxtxt"
    assert (FIXTURES / "version2.rwa").read_bytes()[8:12] == struct.pack("<I", 2)
    expected = optimized(tmp_path, model, "--no-std", "-r", FIXTURES / "version2.rules")
    assert optimized(tmp_path, model, "--no-std", "-r", FIXTURES / "version2.rwa") == expected
    assert "Part" in operators(load(tmp_path / "out.onnx"))
    assert "1 passed" in reweave("test", FIXTURES / "version2.rwa")


def test_an_extern_fn_takes_and_gives_constants(tmp_path):
    (tmp_path / "halve.rules").write_text(
        "extern fn halved(w: const) -> const;\n"
        "fn product(x: tensor, w: tensor) -> tensor = MatMul(x, halved(w));\n"
        "rule halve [once]: MatMul(x, w: const) => product(x, w) * 2;"
    )
    emit(tmp_path, tmp_path / "halve.rules")
    (tmp_path / "main.cpp").write_text("""#include "halve.cpp"
        reweave::Tensor halve::halved(const reweave::Tensor& w) {
            std::vector<double> values;
            for (std::size_t i = 0; i < w.size(); ++i) values.push_back(w.double_at(i) / 2);
            return reweave::Tensor::from_doubles(w.dtype(), w.shape(), values);
        }
        int main(int, char** paths) {
            reweave::Model model = reweave::load(paths[1]);
            reweave::rewrite(model, halve::rules());
            reweave::save(model, "out.onnx");
        }""")
    library = [BUILD / "runtime/libreweave_runtime.so", f"-Wl,-rpath,{BUILD}/runtime"]
    subprocess.run(["c++", "-std=c++20", f"-I{ROOT}/runtime/include", "main.cpp", *library], cwd=tmp_path, check=True)
    subprocess.run(["./a.out", FIXTURES / "version1.onnxtxt"], cwd=tmp_path, check=True)
    assert operators(load(tmp_path / "out.onnx")).count("Mul") == 5
    reweave("compare", FIXTURES / "version1.onnxtxt", tmp_path / "out.onnx")


def test_an_archive_of_format_version_1_still_works(tmp_path):
    model = FIXTURES / "version1.onnxtxt"
    assert (FIXTURES / "version1.rwa").read_bytes()[8:12] == struct.pack("<I", 1)
    expected = optimized(tmp_path, model, "--no-std", "-r", FIXTURES / "version1.rules")
    assert optimized(tmp_path, model, "--no-std", "-r", FIXTURES / "version1.rwa") == expected
    assert sorted(operators(load(tmp_path / "out.onnx"))) == [
        "Block",
        "Concat",
        "Gelu",
        "MatMul",
        "Relu",
        "Silu",
        "Split",
    ]


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a compiled rule file"),
        (lambda data: data[:20], "damaged"),
        (lambda data: data[:-1], "damaged"),
        (lambda data: data + b"\0", "damaged"),
        (lambda data: data.replace(b"\r\n", b"\n"), "damaged"),
        (lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:], "checksum"),
        (lambda data: data[:8] + struct.pack("<I", 999) + data[12:], "newer"),
    ],
)
def test_a_damaged_or_newer_archive_is_refused(damage, cause, tmp_path):
    (tmp_path / "bad.rwa").write_bytes(damage((FIXTURES / "version1.rwa").read_bytes()))
    message = refusal("match", FIXTURES / "version1.onnxtxt", "-r", tmp_path / "bad.rwa")
    assert cause in message
    assert "bad.rwa" in message


def test_the_drawing_is_valid_dot_and_shows_recursion():
    drawing = reweave("compile", ROOT / "tests/language/dense-then-casts.rules", "--emit", "dot")
    svg = subprocess.run(["dot", "-Tsvg"], input=drawing, capture_output=True, text=True, check=True).stdout
    assert all(name in svg for name in ("DenseCasts", "Gemm", "Cast"))
    assert subprocess.run(["acyclic", "-n"], input=drawing, text=True).returncode == 1
