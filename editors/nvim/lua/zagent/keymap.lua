-- Maps keys to actions that may wait. A key that the user has set to `false` is left unmapped.

local task = require("zagent.task")

local api = vim.api

local M = {}

---@param buffer integer
---@param modes string|string[]
---@param key string|false
---@param name string
---@param action async fun()
function M.set(buffer, modes, key, name, action)
  if key then
    vim.keymap.set(modes, key, function()
      task.run(action)
    end, { buffer = buffer, nowait = true, desc = "zagent: " .. name:gsub("_", " ") })
  end
end

--- Maps keys in Normal mode in one of the user's buffers. A mapping that they shadow comes back afterwards.
---@param buffer integer
---@param bindings { key: string|false, name: string, action: async fun() }[]
---@return fun() unmap
function M.borrow(buffer, bindings)
  local shadowed = {}
  api.nvim_buf_call(buffer, function()
    for _, binding in ipairs(bindings) do
      if binding.key then
        shadowed[binding.key] = vim.fn.maparg(binding.key, "n", false, true)
        M.set(buffer, "n", binding.key, binding.name, binding.action)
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

return M
