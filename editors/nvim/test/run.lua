-- Drives the plugin in a headless Neovim: `make -C editors test-nvim`.

vim.opt.runtimepath:prepend(vim.fs.dirname(vim.fs.dirname(vim.fs.abspath(arg[0]))))
vim.cmd('runtime plugin/rsfront.lua')
vim.cmd('syntax on')

local directory = vim.fn.tempname() .. '/mes données'
vim.fn.mkdir(directory .. '/.git', 'p')

local function open_file(name, lines)
  vim.fn.writefile(lines, directory .. '/' .. name)
  vim.cmd.edit({ vim.fn.fnameescape(directory .. '/' .. name), bang = true })
end

local function assert_equal(actual, expected)
  assert(vim.deep_equal(actual, expected), ('got %s, expected %s'):format(vim.inspect(actual), vim.inspect(expected)))
end

local function wait_for_diagnostics(count)
  vim.wait(60000, function()
    return #vim.diagnostic.get(0) == count
  end)
  assert_equal(#vim.diagnostic.get(0), count)
  return vim.diagnostic.get(0)
end

local function get_client_names()
  return vim.tbl_map(function(client)
    return client.name
  end, vim.lsp.get_clients({ bufnr = 0, _uninitialized = true }))
end

local tests = {}
local function add_test(name, body)
  table.insert(tests, { name, body })
end

add_test('a broken script shows its diagnostic, and the fix repairs it', function()
  local before = '/* é😀 */ float RS_KERNEL ramp(float in, uint32_t y, uint32_t '
  open_file('ramp.rs', { '#pragma version(1)', before .. 'x) { return in + x - y; }' })
  assert_equal(vim.bo.filetype, 'renderscript')
  local diagnostic = wait_for_diagnostics(1)[1]
  assert_equal({ diagnostic.code, diagnostic.lnum, diagnostic.col, diagnostic.end_col }, { 'special-order', 1, #before, #before + 1 })
  local underlines = vim.api.nvim_buf_get_extmarks(0, -1, 0, -1, { details = true, type = 'highlight' })
  assert_equal({ underlines[1][3], underlines[1][4].hl_group }, { #before, 'DiagnosticUnderlineError' })

  vim.api.nvim_win_set_cursor(0, { 2, #before })
  vim.lsp.buf.code_action({ apply = true })
  wait_for_diagnostics(0)
  assert_equal(vim.fn.getline(2), '/* é😀 */ float RS_KERNEL ramp(float in, uint32_t x, uint32_t y) { return in + x - y; }')
end)

add_test('a header is checked and highlighted', function()
  open_file('shared.rsh', { 'float4 tint = nope;' })
  assert_equal(wait_for_diagnostics(1)[1].code, 'undeclared')
  assert_equal(vim.fn.synIDattr(vim.fn.synID(1, 6, true), 'name'), 'cType')
end)

add_test('Rust and F# files are ignored', function()
  for name, case in pairs({
    ['main.rs'] = { 'rust', { '// #pragma version(1)', 'fn main() {}' } },
    ['empty.rs'] = { 'rust', {} },
    ['Main.fs'] = { 'fsharp', { 'module Main' } },
  }) do
    open_file(name, case[2])
    vim.wait(200)
    assert_equal({ vim.bo.filetype, get_client_names(), vim.diagnostic.get(0) }, { case[1], {}, {} })
  end
end)

add_test('a CUDA file gets diagnostics and nothing else', function()
  open_file('scale.cu', { 'RS_KERNEL float ramp(float v, int y, int x) { return v + x - y; }' })
  assert_equal(wait_for_diagnostics(1)[1].code, 'special-order')
  assert_equal({ vim.bo.filetype, get_client_names() }, { 'cuda', { 'rsfront_cuda' } })
  assert_equal(vim.lsp.get_clients({ bufnr = 0, method = 'textDocument/hover' }), {})
end)

local failure_count = 0
for _, test in ipairs(tests) do
  local passed, message = pcall(test[2])
  failure_count = failure_count + (passed and 0 or 1)
  io.stdout:write(passed and 'ok      ' or 'FAILED  ', test[1], passed and '' or ': ' .. message, '\n')
end
io.stdout:write(('%d passed, %d failed\n'):format(#tests - failure_count, failure_count))
vim.cmd.cquit({ count = failure_count, bang = true })
