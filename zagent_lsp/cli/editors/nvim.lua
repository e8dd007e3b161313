-- zagent-lsp on the built-in client of Neovim 0.11 or later. `:ZagentChat` opens the chat, and `gra` offers Send.
-- The plugin (docs/neovim.md) does more. Use one or the other.

--- A handler that runs `command` in the buffer of a file, and answers whether that left it clean.
---@param field string
---@param command string
local function in_buffer(field, command)
  return function(_, params)
    local buffer = vim.uri_to_bufnr(params.uri)
    local ran = pcall(vim.api.nvim_buf_call, buffer, function()
      vim.cmd(command)
    end)
    return { [field] = ran and not vim.bo[buffer].modified }
  end
end

--- The list of answers takes the keyboard, so it waits until you leave insert mode.
---@type lsp.Handler
local function ask(error, params, context)
  if vim.fn.mode():match("[iR]") then
    local asking = coroutine.running()
    vim.api.nvim_create_autocmd("ModeChanged", {
      pattern = "*:n",
      once = true,
      callback = vim.schedule_wrap(function()
        coroutine.resume(asking)
      end),
    })
    coroutine.yield()
  end
  return vim.lsp.handlers[context.method](error, params, context)
end

---@type vim.lsp.ClientConfig
local config = {
  name = "zagent",
  cmd = { "zagent-lsp" },
  root_dir = vim.fs.root(vim.fn.getcwd(), ".git") or vim.fn.getcwd(),
  flags = { debounce_text_changes = 0 },
  capabilities = { experimental = { zagent = { save = true, reload = true } } },
  handlers = {
    ["window/showMessageRequest"] = ask,
    ["zagent/document/save"] = in_buffer("saved", "silent update"),
    ["zagent/document/reload"] = in_buffer("reloaded", "silent edit"),
  },
}

-- An autocommand, since `vim.lsp.enable` leaves out files that have no type.
vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile" }, {
  callback = function(event)
    if vim.bo[event.buf].buftype == "" and vim.fn.executable("zagent-lsp") == 1 then
      vim.lsp.start(config, { bufnr = event.buf })
    end
  end,
})

vim.api.nvim_create_user_command("ZagentChat", function()
  if vim.fn.executable("zagent-lsp") == 0 then
    local cure = "Install it: run `pipx install .` in a clone of it."
    return vim.notify("zagent-lsp is not on PATH. " .. cure, vim.log.levels.ERROR)
  end
  local client = vim.lsp.get_client_by_id(vim.lsp.start(config, { attach = false }))
  vim.wait(30000, function()
    return client.initialized or client:is_stopped()
  end)
  client:exec_cmd({ title = "Chat", command = "zagent.chat" })
end, { desc = "Open the zagent chat" })
