-- The review's keys in the user's own buffers. The motions are mapped while a buffer has hunks, and the keys that keep
-- and reject only while the cursor is on one. A mapping that they shadow comes back afterwards.

local task = require("zagent.task")

local api = vim.api

local M = {}

local namespace = api.nvim_create_namespace("zagent.review.hint")

--- Maps keys in Normal mode in one buffer.
---@param buffer integer
---@param bindings { key: string|false, name: string, action: async fun() }[]
---@return fun() unmap
local function borrow(buffer, bindings)
  local shadowed = {}
  api.nvim_buf_call(buffer, function()
    for _, binding in ipairs(bindings) do
      if binding.key then
        shadowed[binding.key] = vim.fn.maparg(binding.key, "n", false, true)
        vim.keymap.set("n", binding.key, function()
          task.run(binding.action)
        end, { buffer = buffer, nowait = true, desc = "zagent: " .. binding.name })
      end
    end
  end)
  return function()
    for key, mapping in pairs(api.nvim_buf_is_loaded(buffer) and shadowed or {}) do
      pcall(vim.keymap.del, "n", key, { buffer = buffer })
      if mapping.buffer == 1 then
        api.nvim_buf_call(buffer, function()
          vim.fn.mapset(mapping)
        end)
      end
    end
  end
end

---@param app zagent.App
---@param key string|false
---@param name string
---@param subcommand string
---@param bang? boolean
local function binding(app, key, name, subcommand, bang)
  return {
    key = key,
    name = name,
    action = function()
      require("zagent.actions")[subcommand](app, { text = "", bang = bang })
    end,
  }
end

---@param app zagent.App
---@param buffer integer
---@return fun() unmap
function M.map_motions(app, buffer)
  local keys = app.config.keys
  return borrow(buffer, {
    binding(app, keys.next_hunk, "next hunk", "next"),
    binding(app, keys.previous_hunk, "previous hunk", "previous"),
  })
end

--- Maps the keys that keep and reject, and names them at the end of the row.
---@param app zagent.App
---@param buffer integer
---@param row integer
---@return fun() unmap
function M.map_verdicts(app, buffer, row)
  local keys, hint = app.config.keys, {}
  local bindings = {
    binding(app, keys.keep, "keep", "keep"),
    binding(app, keys.reject, "reject", "reject"),
    binding(app, keys.reject_with_comment, "comment", "reject", true),
  }
  for _, bound in ipairs(bindings) do
    if bound.key then
      vim.list_extend(hint, { { " " .. bound.key, "ZagentKey" }, { " " .. bound.name, "ZagentMuted" } })
    end
  end
  api.nvim_buf_set_extmark(buffer, namespace, row, 0, { virt_text = hint, hl_mode = "combine" })
  local unmap = borrow(buffer, bindings)
  return function()
    unmap()
    if api.nvim_buf_is_valid(buffer) then
      api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
    end
  end
end

return M
