"""The `reweave` command, which `python -m reweave` runs too."""

import os
import signal
import sys
from pathlib import Path

from . import _native


def main() -> None:
    # Python ignores these, and the command would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(_native.__file__).parent / "bin" / "reweave", ["reweave", *sys.argv[1:]])


if __name__ == "__main__":
    main()
