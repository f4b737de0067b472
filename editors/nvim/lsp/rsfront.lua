return { cmd = { 'rsfront', 'lsp' }, filetypes = { 'renderscript' }, root_markers = { 'pyproject.toml', '.git' } }
