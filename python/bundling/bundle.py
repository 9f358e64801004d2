"""Fills a package folder with Reweave's binaries, the libraries that they need, and the licences of those."""

import argparse
import re
import shutil
import subprocess
from pathlib import Path

from isolation import isolate
from notices import write_notices

# Every manylinux system has these, and a process must have only one of each: libgcc_s is its unwinder.
SYSTEM = re.compile(r"ld-linux|lib(c|m|dl|rt|pthread|gcc_s)\.so")


def needed_by(binary: Path) -> dict[str, Path]:
    """All the libraries that load with it, by the names that they are asked for by."""
    listing = subprocess.check_output(["ldd", binary], text=True)
    if "=> not found" in listing:
        raise SystemExit(f"error: {binary} lacks a library:\n{listing}")
    return {name: Path(path) for name, path in re.findall(r"(\S+) => (.+) \(0x", listing)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("package", type=Path)
    parser.add_argument("--command", type=Path, required=True)
    parser.add_argument("--modules", type=Path, nargs="+", required=True, help="what Python or ONNX Runtime loads")
    parser.add_argument("--on-demand", type=Path, nargs="+", required=True, help="what Reweave opens by its name")
    arguments = parser.parse_args()
    package, folder = arguments.package, arguments.package / "lib"

    sources = {package / "bin" / arguments.command.name: arguments.command}
    sources |= {package / module.name: module for module in arguments.modules}
    sources |= {folder / library.name: library for library in arguments.on_demand}
    needed = {name: path for binary in sources.values() for name, path in needed_by(binary).items()}
    linked = {folder / name: path for name, path in needed.items() if not SYSTEM.match(name)}
    system = [path for name, path in needed.items() if SYSTEM.match(name)]

    shutil.rmtree(folder, ignore_errors=True)
    for copy, source in (sources | linked).items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run(["strip", "--strip-unneeded", "-o", copy, source], check=True)
        copy.chmod(0o755)
    isolate(list(sources), list(linked), system, folder)
    write_notices(package / "licenses", [*arguments.on_demand, *linked.values()])


if __name__ == "__main__":
    main()
