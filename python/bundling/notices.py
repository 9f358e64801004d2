"""Gathers the licences of what the wheel holds, from the conda packages that it was built with."""

import json
import shutil
import sys
from pathlib import Path
from typing import Any

# Linked statically or included as headers, so no file in the wheel shows them.
COMPILED_IN = {"cli11", "llvmdev", "nanobind", "nlohmann_json", "numpy", "onnxruntime-cpp"}

PREFACE = """\
Reweave's binaries hold code of the packages below. Each one's licence is in the folder of its name.
Their libraries in ../lib are conda-forge's builds, stripped, and with the files, symbols and symbol versions renamed by
python/bundling/isolation.py of Reweave's source. Each conda package says in info/recipe where its source code is.
"""

Package = dict[str, Any]


def licence_files(name: str, packages: dict[str, Package]) -> dict[Path, Path]:
    """By their places in the wheel. They are in conda's package cache, not in the environment."""
    root = Path(packages[name]["extracted_package_dir"])
    folders = (root / "info/licenses", root / "share/licenses")
    files = {file.relative_to(folder): file for folder in folders for file in folder.rglob("*") if file.is_file()}
    if packages[name]["license"].startswith("GPL-3.0"):
        # libstdc++'s package has only its exception to the GPL. The linker's has the text.
        files[Path("COPYING3")] = Path(packages["ld_impl_linux-64"]["extracted_package_dir"], "info/licenses/COPYING3")
    return files


def write_notices(folder: Path, libraries: list[Path]) -> None:
    bundled = {library.resolve() for library in libraries}
    packages: dict[str, Package] = {}
    used = set(COMPILED_IN)
    for prefix in {parent for library in bundled for parent in library.parents}:
        for record in prefix.glob("conda-meta/*.json"):
            package = json.loads(record.read_bytes())
            packages[package["name"]] = package
            if any(prefix / file in bundled for file in package["files"]):
                used.add(package["name"])

    lines = [PREFACE]
    for name in sorted(used & packages.keys()):
        lines.append("{name} {version}, build {build}: {license}".format_map(packages[name]))
        files = licence_files(name, packages)
        if not files or not all(map(Path.is_file, files.values())):
            # What pip builds for its own machine is of use without it. The tests of `./dev wheel` fail.
            print(f"warning: the licence of {name} is no longer in conda's package cache", file=sys.stderr)
            continue
        for place, file in files.items():
            (folder / name / place).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, folder / name / place)
    folder.mkdir(exist_ok=True)
    (folder / "NOTICE").write_text("\n".join(lines) + "\n")
