"""How long an editor waits for the language server after a keystroke, through pygls's client."""

import asyncio
import logging
import re
import statistics
import time
from collections.abc import Awaitable, Callable

from lsprotocol import types
from measure import REWEAVE, ROOT, WORK, command, print_table
from pygls.lsp.client import LanguageClient

TYPED = "rule typed [rounding]: Relu(c @ Conv(x, w: const, pads = p, ..)) where x.rank == 4 => Conv(x, w, ..c);"


def shipped_text(lines: int) -> tuple[str, str]:
    """The standard rules as one file that imports the laws, cut to this many lines, in two halves."""
    files = sorted(ROOT.glob("rules/standard/*.rules"), key=lambda path: (path.stem not in ("common", "scores"), path))
    text = "import std.laws;\n" + "".join(re.sub(r"(?m)^import .*\n", "", path.read_text()) for path in files)
    ends = [found.end() for found in re.finditer(r";\n", text)]
    middle, end = (next(end for end in ends if text.count("\n", 0, end) >= count) for count in (lines // 2, lines))
    return text[:middle], text[middle:end]


async def keystrokes(above: str, below: str) -> dict[str, list[float]]:
    """Milliseconds from sending each edit to having each kind of answer."""
    client = LanguageClient("bench", "1")
    published: asyncio.Queue[types.PublishDiagnosticsParams] = asyncio.Queue()
    client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)(lambda params: published.put_nowait(params))
    await client.start_io(str(REWEAVE), "lsp")
    await client.initialize_async(types.InitializeParams(types.ClientCapabilities()))
    file = types.TextDocumentIdentifier((WORK / "edited.rules").as_uri())
    client.text_document_did_open(
        types.DidOpenTextDocumentParams(types.TextDocumentItem(file.uri, "reweave", 0, above + below))
    )
    await published.get()
    questions: dict[str, Callable[[types.Position], Awaitable[object]]] = {
        "diagnostics": lambda _: asyncio.sleep(0),
        "completion": lambda at: client.text_document_completion_async(types.CompletionParams(file, at)),
        "semantic colours": lambda _: client.text_document_semantic_tokens_full_async(types.SemanticTokensParams(file)),
    }
    times: dict[str, list[float]] = {name: [] for name in questions}
    for name, ask in questions.items():
        for length in range(1, len(TYPED) + 1):
            change = types.TextDocumentContentChangeWholeDocument(f"{above}{TYPED[:length]}\n{below}")
            start = time.perf_counter()
            client.text_document_did_change(
                types.DidChangeTextDocumentParams(types.VersionedTextDocumentIdentifier(length, file.uri), [change])
            )
            await ask(types.Position(above.count("\n"), length))
            await published.get()
            times[name].append(1000 * (time.perf_counter() - start))
    await client.shutdown_async(None)
    client.exit(None)
    await client.stop()  # type: ignore[no-untyped-call]
    return times


def run() -> None:
    logging.getLogger("pygls").setLevel(logging.WARNING)  # a peer turns on INFO, at which it prints each message
    above, below = shipped_text(1000)
    (WORK / "edited.rules").write_text(above + below)
    fresh = [1000 * command(REWEAVE, "check", "--json", WORK / "edited.rules").seconds for _ in range(7)]
    times = {**asyncio.run(keystrokes(above, below)), "`reweave check`, started anew": fresh}
    rows = [[name, f"{statistics.median(each):.0f}", f"{max(each):.0f}"] for name, each in times.items()]
    print_table("An edit to a file of 1,000 lines", ["answer", "median, ms", "slowest, ms"], rows)
