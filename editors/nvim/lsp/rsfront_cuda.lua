-- Diagnostics only, so that it can run beside a C++ language server.
return {
  cmd = { 'rsfront', 'lsp', '--diagnostics-only' },
  filetypes = { 'cuda' },
  root_markers = { 'pyproject.toml', '.git' },
}
