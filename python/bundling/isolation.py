"""Makes the wheel's libraries private, so that it does not matter what else a process loads, or when.

They need a newer libstdc++ than many systems have, and the process may hold another ONNX or protobuf. A new file name
alone would not keep two copies apart. The loader prefers any library that is loaded globally, as PyTorch and every C++
program load libstdc++, and it merges "unique" symbols, such as those of locales, across all libraries. So each name by
which the copies find one another is changed:

    file      libstdc++.so.6    libstdc++-reweave1a2b3c4d.so.6
    symbol    _ZSt4cout         _ZSt4cout.reweave1a2b3c4d
    version   GLIBCXX_3.4.32    glibcxx_3.4.32

This is sound because only C crosses the border: no C++ object or exception passes to or from Python or ONNX Runtime.
"""

import hashlib
import os
import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.elffile import ELFFile
from elftools.elf.hash import ELFHashTable

# What `dlsym` is asked for: by Python, by ONNX Runtime, and by `verify`.
ENTRY_POINTS = re.compile(r"PyInit_|CreateEpFactories$|ReleaseEpFactory$|Z3_")


class Symbols(NamedTuple):
    defined: set[str]
    undefined: set[str]


def read_symbols(binary: Path) -> Symbols:
    symbols = Symbols(set(), set())
    with binary.open("rb") as file:
        for symbol in ELFFile(file).get_section_by_name(".dynsym").iter_symbols():
            if symbol.name:
                (symbols.undefined if symbol["st_shndx"] == "SHN_UNDEF" else symbols.defined).add(symbol.name)
    return symbols


def private_versions(elf: Any, libraries: set[str]) -> Iterator[tuple[str, int, int]]:
    """The versions that a file defines, or needs of `libraries`: each name, and the offsets of it and of its hash."""
    for section in elf.iter_sections("SHT_GNU_verdef"):
        strings, place = section.stringtable["sh_offset"], section["sh_offset"]
        for version, names in section.iter_versions():
            name = next(names)
            if version["vd_ndx"] > 1:  # the first stands for the file itself
                yield name.name, strings + name["vda_name"], place + 8
            place += version["vd_next"]
    for section in elf.iter_sections("SHT_GNU_verneed"):
        strings, place = section.stringtable["sh_offset"], section["sh_offset"]
        for library, names in section.iter_versions():
            entry = place + library["vn_aux"]
            for name in names:
                if library.name in libraries:
                    yield name.name, strings + name["vna_name"], entry
                entry += name["vna_next"]
            place += library["vn_next"]


def rename_versions(binary: Path, libraries: set[str]) -> None:
    """In place, since patchelf cannot. Tools such as auditwheel read `GLIBCXX_3.4.32` as a demand on the system."""
    with binary.open("r+b") as file:
        for name, name_offset, hash_offset in list(private_versions(ELFFile(file), libraries)):
            renamed = name.lower().encode()
            os.pwrite(file.fileno(), renamed, name_offset)
            os.pwrite(file.fileno(), struct.pack("<I", ELFHashTable.elf_hash(renamed)), hash_offset)


def patchelf(binary: Path, *arguments: str) -> None:
    subprocess.run(["patchelf", *arguments, binary], check=True)


def isolate(opened: list[Path], linked: list[Path], system: list[Path], folder: Path) -> None:
    """Changes the files of `opened`, which keep their names, and those of `linked`, which lie in `folder`."""
    binaries = sorted(opened + linked)
    # It differs from build to build, so two wheels in one process stay apart too.
    tag = "reweave" + hashlib.sha256(b"".join(map(Path.read_bytes, binaries))).hexdigest()[:8]
    new_names = {library.name: library.name.replace(".so", f"-{tag}.so", 1) for library in linked}
    for binary in binaries:
        rename_versions(binary, set(new_names))

    symbols = {binary: read_symbols(binary) for binary in binaries}
    private = {name for own in symbols.values() for name in own.defined if not ENTRY_POINTS.match(name)}
    private -= {name for library in system for name in read_symbols(library).defined}

    for binary, own in symbols.items():
        with tempfile.NamedTemporaryFile("w") as table:
            table.writelines(f"{name} {name}.{tag}\n" for name in sorted(private & (own.defined | own.undefined)))
            table.flush()
            patchelf(binary, "--rename-dynamic-symbols", table.name)
        patchelf(binary, *(word for pair in new_names.items() for word in ("--replace-needed", *pair)))
        patchelf(binary, "--set-rpath", str(Path("$ORIGIN", os.path.relpath(folder, binary.parent))))
        if binary.parent == folder:
            patchelf(binary, "--set-soname", binary.name.replace(".so", f"-{tag}.so", 1))
    for library in linked:
        library.rename(folder / new_names[library.name])
