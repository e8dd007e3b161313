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

--- Neovim's own handler, held back for as long as the mode matches.
---@param modes string
---@return lsp.Handler
local function not_in(modes)
  return function(error, params, context)
    local waiting = coroutine.running()
    while vim.fn.mode(1):find(modes) do
      vim.defer_fn(function()
        assert(coroutine.resume(waiting))
      end, 50)
      coroutine.yield()
    end
    return vim.lsp.handlers[context.method](error, params, context)
  end
end

--- Neovim shows a server only its own diagnostics. "Fix these diagnostics" needs those of the others.
---@param client vim.lsp.Client
local function pass_all_diagnostics(client)
  local request = client.request
  client.request = function(self, method, params, ...)
    if method == "textDocument/codeAction" then
      local found = vim.diagnostic.get(vim.uri_to_bufnr(params.textDocument.uri))
      params.context.diagnostics = vim.lsp.diagnostic.from(vim.tbl_filter(function(item)
        return item.lnum <= params.range["end"].line and item.end_lnum >= params.range.start.line
      end, found))
    end
    return request(self, method, params, ...)
  end
end

-- A repository of dotfiles must not make the whole home folder the workspace.
local repository = vim.fs.root(vim.fn.getcwd(), ".git")

---@type vim.lsp.ClientConfig
local config = {
  name = "zagent",
  cmd = { "zagent-lsp" },
  root_dir = repository ~= vim.fs.normalize("~") and repository or vim.fn.getcwd(),
  flags = { debounce_text_changes = 0 },
  capabilities = { experimental = { zagent = { save = true, reload = true } } },
  on_init = pass_all_diagnostics,
  handlers = {
    -- The list of answers takes the keyboard, so it waits while you type: in a buffer, a terminal or the command line.
    ["window/showMessageRequest"] = not_in("^[iRsStc]"),
    -- If lines move under an open completion menu, the next key deletes some of them.
    ["workspace/applyEdit"] = not_in("^[iR]v?c"),
    -- The server has compared the disk's text. Without the bang, a mere `touch` would raise a prompt.
    ["zagent/document/save"] = in_buffer("saved", "if !&readonly | silent update! | endif"),
    ["zagent/document/reload"] = in_buffer("reloaded", "silent edit"),
  },
}

---@param buffer integer
local function attach(buffer)
  local is_file = vim.api.nvim_buf_is_loaded(buffer) and vim.bo[buffer].buftype == "" and vim.fn.bufname(buffer) ~= ""
  if is_file and vim.fn.executable("zagent-lsp") == 1 then
    vim.lsp.start(config, { bufnr = buffer })
  end
end

-- An autocommand, since `vim.lsp.enable` leaves out files that have no type. It waits for the type to be set.
vim.api.nvim_create_autocmd({ "BufReadPost", "BufNewFile" }, {
  callback = vim.schedule_wrap(function(event)
    attach(event.buf)
  end),
})

vim.api.nvim_create_user_command("ZagentChat", function()
  if vim.fn.executable("zagent-lsp") == 0 then
    local hint = "Install it: run `pipx install .` in a clone of it."
    return vim.notify("zagent-lsp is not on PATH. " .. hint, vim.log.levels.ERROR)
  end
  -- After a crash, the new server has to be shown the open files.
  vim.iter(vim.api.nvim_list_bufs()):each(attach)
  local client = vim.lsp.get_client_by_id(vim.lsp.start(config, { attach = false }))
  vim.wait(30000, function()
    return client.initialized or client:is_stopped()
  end)
  client:exec_cmd({ title = "Chat", command = "zagent.chat" })
end, { desc = "Open the zagent chat" })

vim.api.nvim_create_user_command("ZagentEdit", function(call)
  local client = vim.lsp.get_clients({ name = "zagent", bufnr = 0 })[1]
  if not client then
    return vim.notify("zagent-lsp is not attached to this buffer.", vim.log.levels.ERROR)
  end
  local arguments = { call.args, vim.uri_from_bufnr(0), ("%d-%d"):format(call.line1, call.line2) }
  client:exec_cmd({ title = "Edit", command = "zagent.edit", arguments = arguments }, { bufnr = 0 })
end, { nargs = "+", range = true, desc = "Change these lines in place, as the text says" })
