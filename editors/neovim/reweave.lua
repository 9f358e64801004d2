-- Rule files in Neovim 0.11 or later. Copy this to ~/.config/nvim/plugin/, with `reweave` on the PATH.
vim.filetype.add({ extension = { rules = "reweave" } })
vim.lsp.config("reweave", {
  cmd = { "reweave", "lsp" },
  filetypes = { "reweave" },
  root_markers = { ".git" },
  on_attach = function(_, buffer)
    vim.bo[buffer].commentstring = "// %s"
    -- Each rule's matches, where the file has a `// model:` comment.
    if vim.lsp.codelens.enable then
      return vim.lsp.codelens.enable(true, { bufnr = buffer })
    end
    local refresh = function() vim.lsp.codelens.refresh({ bufnr = buffer }) end
    vim.api.nvim_create_autocmd({ "BufEnter", "InsertLeave", "TextChanged" }, { buffer = buffer, callback = refresh })
    refresh()
  end,
})
vim.lsp.enable("reweave")
