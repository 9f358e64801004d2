"""editors/: the lines for Neovim in a headless Neovim, and the TextMate grammar against the real one."""

import json
import os
import re
import subprocess
from pathlib import Path

from harness import REWEAVE, ROOT

SESSION = """
local function until_(condition) assert(vim.wait(60000, condition, 10), "timed out") end
vim.cmd.edit("my.rules")
until_(function() return #vim.diagnostic.get(0) > 0 end)
local seen = { fault = vim.diagnostic.get(0)[1].message }
vim.api.nvim_win_set_cursor(0, { 2, 14 })
vim.lsp.buf.code_action({ apply = true, filter = function(action) return action.kind == "quickfix" end })
until_(function() return #vim.diagnostic.get(0) == 0 end)
vim.lsp.buf.format({ timeout_ms = 60000 })
seen.text = vim.api.nvim_get_current_line()
until_(function() return #(vim.lsp.semantic_tokens.get_at_pos(0, 1, 12) or {}) > 0 end)
seen.colour = vim.lsp.semantic_tokens.get_at_pos(0, 1, 12)[1].type
until_(function()
  for _, mark in ipairs(vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true })) do
    local shown = vim.json.encode({ mark[4].virt_text or {}, mark[4].virt_lines or {} })
    seen.lens = seen.lens or shown:match("%d+ match")
  end
  vim.cmd.redraw()
  return seen.lens ~= nil
end)
vim.fn.writefile({ vim.json.encode(seen) }, "seen.json")
"""


def test_neovim(tmp_path):
    (tmp_path / "m.onnxtxt").write_text((ROOT / "examples/rules/tutorial.onnxtxt").read_text())
    (tmp_path / "my.rules").write_text("// model: m.onnxtxt\nrule twice :  Rleu( r@Relu(_) )=>r;\n")
    (tmp_path / "session.lua").write_text(SESSION)
    environment = {**os.environ, "PATH": f"{Path(REWEAVE).parent}{os.pathsep}{os.environ['PATH']}"}
    environment |= {f"XDG_{kind}_HOME": str(tmp_path / kind) for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    command = ["nvim", "--headless", "-n", "-u", ROOT / "editors/neovim/reweave.lua"]
    session = "vim.schedule(function() print(pcall(dofile, 'session.lua')) vim.cmd('qa!') end)"
    command += ["-c", f"autocmd VimEnter * ++nested lua {session}"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, timeout=300, check=False)
    assert (tmp_path / "seen.json").exists(), done.stderr
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert "did you mean 'Relu'?" in seen.pop("fault")
    assert seen == {"text": "rule twice: Relu(r @ Relu(_)) => r;", "colour": "class", "lens": "1 match"}


def test_the_textmate_grammar_has_every_keyword_of_the_real_one():
    folder = ROOT / "editors/vscode"
    contributed = json.loads((folder / "package.json").read_text())["contributes"]
    assert json.loads((folder / contributed["languages"][0]["configuration"]).read_text())["comments"]
    grammar = json.loads((folder / contributed["grammars"][0]["path"]).read_text())
    expressions = " ".join(re.findall(r'"(?:match|begin)": (.*)', json.dumps(grammar, indent=1)))
    words = set(re.findall(r"[a-z]+", re.sub(r"\\\\[a-z]", " ", expressions)))
    keywords = set(re.findall(r"^[A-Z]+ *: '([a-z]+)' ;", (ROOT / "grammar/Rules.g4").read_text(), re.MULTILINE))
    assert len(keywords) > 20 and keywords <= words
