"""Runs the formatters and linters on the given files, or on all that git knows."""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"


def run(*command: str | Path) -> bool:
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        print(done.stdout + done.stderr, flush=True)
    return done.returncode == 0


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

    if arguments.format:
        results = [
            not cpp or run("clang-format", "-i", *cpp),
            not python or run("ruff", "check", "--fix-only", *python),
            not python or run("ruff", "format", *python),
        ]
    else:
        results = [
            not cpp or run("clang-format", "--dry-run", "--Werror", *cpp),
            not python or run("ruff", "format", "--check", *python),
            not python or run("ruff", "check", *python),
            not typed or run("mypy", *typed),
            tidy([file for file in cpp if file.suffix == ".cpp"]),
        ]
        print(f"lint: {len(cpp)} C++ and {len(python)} Python files, {'clean' if all(results) else 'with findings'}")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
