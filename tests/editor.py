"""An editor for tests: pygls's client, with calls that wait for their answers."""

import asyncio
import os
from pathlib import Path
from urllib.parse import unquote, urlparse

from harness import REWEAVE
from lsprotocol import converters, types
from pygls.lsp.client import LanguageClient
from pygls.workspace import TextDocument

CONVERTER = converters.get_converter()


def path_of(uri):
    return Path(unquote(urlparse(uri).path))


def units(text):
    return len(text.encode("utf-16-le")) // 2


class Editor:
    def __init__(self, root):
        self.root, self.loop, self.texts, self.version = root, asyncio.new_event_loop(), {}, 0
        self.published, self.messages = {}, []
        self.client = LanguageClient("tests", "1")

        @self.client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def publish(params):
            self.published[params.uri] = params

        @self.client.feature(types.WINDOW_SHOW_MESSAGE)
        def show(params):
            self.messages.append(params)

        environment = {**os.environ, "REWEAVE_CACHE_DIR": str(root / ".cache")}
        self.wait(self.client.start_io(REWEAVE, "lsp", env=environment))
        self.capabilities = self.ask("initialize", processId=None, rootUri=root.as_uri(), capabilities={}).capabilities
        self.tell("initialized")

    def close(self):
        self.wait(self.client.shutdown_async(None))
        self.client.exit(None)
        self.wait(self.client.stop())
        self.loop.close()

    def wait(self, work):
        return self.loop.run_until_complete(asyncio.wait_for(work, 120))

    def tell(self, method, **params):
        self.client.protocol.notify(method, CONVERTER.structure(params, types.METHOD_TO_TYPES[method][2]))

    def ask(self, method, **params):
        async def request():
            typed = CONVERTER.structure(params, types.METHOD_TO_TYPES[method][2])
            return await self.client.protocol.send_request_async(method, typed)

        return self.wait(request())

    def write(self, text, name="my.rules"):
        """Opens or changes a file, without saving it. A "$" in the text is the cursor."""
        self.uri, self.version = (self.root / name).as_uri(), self.version + 1
        lines = text.partition("$")[0].split("\n")
        self.cursor = {"line": len(lines) - 1, "character": units(lines[-1])}
        file, text = {"uri": self.uri, "version": self.version}, text.replace("$", "")
        if self.uri in self.texts:
            self.tell("textDocument/didChange", textDocument=file, contentChanges=[{"text": text}])
        else:
            self.tell("textDocument/didOpen", textDocument={**file, "languageId": "reweave", "text": text})
        self.texts[self.uri] = text
        self.published.clear()
        return self

    def about(self, method, **params):
        return self.ask(f"textDocument/{method}", textDocument={"uri": self.uri}, **params)

    def here(self, method, **params):
        return self.about(method, position=self.cursor, **params)

    def actions(self):
        return self.about("codeAction", range={"start": self.cursor, "end": self.cursor}, context={"diagnostics": []})

    def faults(self, name="my.rules"):
        uri = (self.root / name).as_uri()

        async def published():
            while uri not in self.published or (uri == self.uri and self.published[uri].version != self.version):
                await asyncio.sleep(0.002)
            return list(self.published[uri].diagnostics)

        return self.wait(published())

    def document(self, uri):
        return TextDocument(uri, self.texts[uri] if uri in self.texts else path_of(uri).read_text())

    def text_in(self, where, uri=None):
        document = self.document(uri or self.uri)
        return document.source[document.offset_at_position(where.start) : document.offset_at_position(where.end)]

    def edited(self, edits, uri=None):
        document = self.document(uri or self.uri)
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            document.apply_change(types.TextDocumentContentChangePartial(range=edit.range, text=edit.new_text))
        return document.source
