-- Starts `rsfront lsp` for RenderScript and CUDA buffers. Needs Neovim 0.11, and rsfront on the PATH.

-- Rust, F# and shaders share these suffixes. Returning nothing leaves the file to Neovim's own rules.
local function detect_filetype(_, buffer)
  for _, line in ipairs(buffer and vim.api.nvim_buf_get_lines(buffer, 0, -1, false) or {}) do
    if line:find('^%s*#%s*pragma%s+version%f[%W]') or line:find('^%s*#%s*pragma%s+rs[%s_]') then
      return 'renderscript'
    end
  end
end

vim.filetype.add({
  extension = { rscript = 'renderscript', rsh = 'renderscript' },
  pattern = { ['.*%.[rf]s'] = detect_filetype },
})

vim.lsp.enable({ 'rsfront', 'rsfront_cuda' })
