"""Runs the formatters and linters on the given files, or on all that git knows."""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"

# Within a line, a folder includes only those before a "<" to its left. A line may use the lines above it.
LAYERS = (
    ("runtime/", "include < support < graph < schema < ops < io < match < rewrite < laws < optimize < api"),
    ("runtime/", "fusion < codegen < jit"),
    ("compiler/", "syntax < check < automaton < . < print format < emit verify < bootstrap"),
    ("tools/", "shapes compare < view edit convert < driver < api lsp"),
    ("", "cli python provider"),
)
# The compiler is usable without the engine.
BARRED = {("compiler/", "runtime/fusion"), ("compiler/", "runtime/codegen"), ("compiler/", "runtime/jit")}
# An operator with no definition of its own is inferred and run through ONNX's, which only io/ can read.
# Strings are kept as ONNX serialises them.
ALLOWED = {("runtime/ops", "runtime/io/libonnx.hpp"), ("runtime/ops", "runtime/io/strings.hpp")}
# The folders whose rule files `reweave fmt` lays out. Those of tests are odd on purpose.
FORMATTED = {"rules", "examples", "bench"}
HEIGHTS = {
    Path(parent + name): (line, place)
    for line, (parent, order) in enumerate(LAYERS)
    for place, peers in enumerate(order.split("<"))
    for name in peers.split()
}


def layer_of(file: Path) -> Path | None:
    """The listed folder that holds `file`. `compiler` itself is listed only for the files directly in it."""
    if file.parent in HEIGHTS:
        return file.parent
    return next((folder for folder in file.parents if folder in HEIGHTS and folder != Path("compiler")), None)


def layering_faults(root: Path, file: Path) -> list[str]:
    """`file` is relative to `root`. Tests, benchmarks and examples may include anything."""
    if file.parts[0] not in {folder.parts[0] for folder in HEIGHTS}:
        return []
    if (own := layer_of(file)) is None:
        return [f"{file}: its folder has no place in LAYERS of .ci/lint.py"]
    faults = []
    for number, line in enumerate((root / file).read_text().splitlines(), 1):
        if not (include := re.match(r'\s*#\s*include\s*["<](.*?)[">]', line)):
            continue
        places = (Path(os.path.normpath(Path(base, include[1]))) for base in (file.parent, "runtime", "."))
        header = next((place for place in places if (root / place).is_file()), None)
        if header is None or (used := layer_of(header)) == own or (str(own), str(header)) in ALLOWED:
            continue
        if used is None or HEIGHTS[used] >= HEIGHTS[own] or (file.parts[0] + "/", str(used)) in BARRED:
            faults.append(f"{file}:{number}: {own} may not include {header}; see LAYERS in .ci/lint.py")
    return faults


def layering(files: list[Path]) -> bool:
    faults = [fault for file in files for fault in layering_faults(ROOT, file.relative_to(ROOT))]
    for fault in faults:
        print(fault, flush=True)
    return not faults


def run(*command: str | Path) -> bool:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


def format_rules(*arguments: str | Path) -> bool:
    return run(ROOT / "dev", "build", "reweave") and run(BUILD / "reweave", "fmt", *arguments)


def project_files() -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def tidy(sources: list[Path]) -> bool:
    """Headers are checked through the sources that include them."""
    built = {Path(entry["file"]) for entry in json.loads((BUILD / "compile_commands.json").read_text())}
    if missing := [str(source) for source in sources if source not in built]:
        print("not part of the build, so clang-tidy cannot check them:", *missing)
        return False
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda source: run("clang-tidy", "--quiet", "-p", BUILD, source), sources))
    return all(results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--format", action="store_true", help="rewrite the files, and check nothing")
    arguments = parser.parse_args()
    files = [file.resolve() for file in arguments.files] or project_files()
    cpp = [file for file in files if file.suffix in (".cpp", ".hpp")]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    typed = [file for file in python if not file.is_relative_to(ROOT / "tests")]

    rules = [file for file in files if file.suffix == ".rules" and file.relative_to(ROOT).parts[0] in FORMATTED]

    if arguments.format:
        results = [
            not rules or format_rules(*rules),
            not cpp or run("clang-format", "-i", *cpp),
            not python or run("ruff", "check", "--fix-only", *python),
            not python or run("ruff", "format", *python),
        ]
    else:
        results = [
            not cpp or run("clang-format", "--dry-run", "--Werror", *cpp),
            layering(cpp),
            not rules or format_rules("--check", *rules),
            not python or run("ruff", "format", "--check", *python),
            not python or run("ruff", "check", *python),
            not typed or run("mypy", *typed),
            tidy([file for file in cpp if file.suffix == ".cpp"]),
        ]
        counts = f"{len(cpp)} C++, {len(python)} Python and {len(rules)} rule"
        print(f"lint: {counts} files, {'clean' if all(results) else 'with findings'}")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
