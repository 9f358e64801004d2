"""Writes global_names.inc: the names that the C library's headers leave no namespace to have.

    ./dev exec python compiler/emit/list_global_names.py

Every word of the preprocessed headers is tried as the name of a namespace, and the compiler says which clash.
"""

import os
import re
import subprocess
import textwrap
from pathlib import Path

HERE = Path(__file__).resolve().parent
# What generated code includes, and what ISO C reserves whether or not it is included.
HEADERS = [
    "reweave/reweave.hpp",
    "reweave/detail/generated.hpp",
    "cctype",
    "cerrno",
    "cfenv",
    "cinttypes",
    "clocale",
    "cmath",
    "csetjmp",
    "csignal",
    "cstdio",
    "cstdlib",
    "cstring",
    "ctime",
    "cwchar",
    "cwctype",
    "unistd.h",
]


def compile_text(text: str, *flags: str) -> subprocess.CompletedProcess[str]:
    command = [os.environ["CXX"], "-std=c++20", f"-I{HERE.parents[1] / 'runtime/include'}", *flags, "-xc++", "-"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=False)


def main() -> None:
    includes = "".join(f"#include <{header}>\n" for header in HEADERS)
    source = compile_text(includes, "-E", "-P", "-dD")
    source.check_returncode()
    macros = set(re.findall(r"^#define ([A-Za-z]\w*)(?: |$)", source.stdout, re.MULTILINE))
    words = sorted(set(re.findall(r"\b[A-Za-z]\w*", source.stdout, re.ASCII)) - macros)
    probes = "".join(f"namespace {word} {{}};\n" for word in words)
    errors = compile_text(includes + probes, "-fsyntax-only", "-ferror-limit=0").stderr
    taken = macros | set(re.findall(r"error: redefinition of '(\w+)' as different kind", errors))
    lines = textwrap.wrap(" ".join(sorted(name for name in taken if "__" not in name)), 116)
    body = "".join(f'" {line}"\n' for line in lines)
    (HERE / "global_names.inc").write_text(f'// Written by list_global_names.py.\n{body}" "\n')


if __name__ == "__main__":
    main()
