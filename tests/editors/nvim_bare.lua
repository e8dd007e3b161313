-- A whole turn on Neovim's built-in client with no set-up at all. Only the user is played: typing, picking and saving.

local function wait_for(what, condition)
  assert(vim.wait(60000, condition, 10), "Waited in vain for " .. what)
end

local function text_of(buffer)
  return table.concat(vim.api.nvim_buf_get_lines(buffer, 0, -1, true), "\n")
end

vim.lsp.config("zagent", { cmd = { "zagent-lsp" }, root_markers = { ".git" } })
vim.lsp.enable("zagent")
vim.cmd.edit("calc.py")
local source = vim.api.nvim_get_current_buf()
vim.api.nvim_buf_set_lines(source, -1, -1, true, { "# mine é😀" })

vim.ui.select = function(items, options, pick)
  if options.kind == "codeaction" then
    return pick(items[1], 1)
  end
  io.stdout:write(options.prompt, "\n")
  if options.prompt:find("Save") then
    return vim.api.nvim_buf_call(source, vim.cmd.write)
  end
  pick(items[2], 2)
end

local function attached()
  return vim.lsp.get_clients({ bufnr = 0 })[1]
end

wait_for("the server", attached)
attached():exec_cmd({ title = "Chat", command = "zagent.chat" })
wait_for("the chat", function()
  return vim.api.nvim_buf_get_name(0):find("%.zagent%.md$") and attached()
end)

for _, exchange in ipairs({ { "Mend the sign", "is fixed." }, { "Thanks", "\ndone" }, { "/compact", "Compacted" } }) do
  vim.api.nvim_buf_set_lines(0, -2, -1, true, { exchange[1] })
  vim.lsp.buf.code_action()
  wait_for(exchange[2], function()
    return text_of(0):find(exchange[2], 1, true) ~= nil
  end)
end
