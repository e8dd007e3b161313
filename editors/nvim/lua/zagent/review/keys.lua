-- The review's keys in the user's own buffers. The motions are mapped while a buffer has hunks, and the keys that keep
-- and reject only while the cursor is on one.

local keymap = require("zagent.keymap")

local api = vim.api

local M = {}

local namespace = api.nvim_create_namespace("zagent.review.hint")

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
  return keymap.borrow(buffer, {
    binding(app, keys.next_hunk, "next hunk", "next"),
    binding(app, keys.previous_hunk, "previous hunk", "previous"),
  })
end

--- The row itself, or one next to it if the hint would be cut off there.
---@param row integer
---@param hint [string, string][]
---@return integer
local function row_with_room(row, hint)
  local window = vim.fn.getwininfo(api.nvim_get_current_win())[1]
  local room = vim.iter(hint):fold(window.width - window.textoff, function(left, chunk)
    return left - api.nvim_strwidth(chunk[1])
  end)
  return vim.iter({ row, row + 1, row - 1, row + 2, row - 2 }):find(function(candidate)
    local is_visible = candidate + 1 >= window.topline and candidate + 1 <= window.botline
    return (candidate == row or is_visible) and vim.fn.virtcol({ candidate + 1, "$" }) <= room
  end) or row
end

--- Maps the keys that keep and reject, and names them at the end of the row.
---@param app zagent.App
---@param buffer integer
---@param row integer
---@param is_inline boolean The hunk is an inline edit's, which a further instruction refines.
---@return fun() unmap
function M.map_verdicts(app, buffer, row, is_inline)
  local keys, hint = app.config.keys, {}
  local bindings = {
    binding(app, keys.keep, "keep", "keep"),
    binding(app, keys.reject, "reject", "reject"),
    binding(app, keys.reject_with_comment, "comment", "reject", true),
  }
  local named = { bindings[1], bindings[2], is_inline and { key = keys.edit, name = "refine" } or bindings[3] }
  for _, bound in ipairs(named) do
    if bound.key then
      vim.list_extend(hint, { { " " .. bound.key, "ZagentKey" }, { " " .. bound.name, "ZagentMuted" } })
    end
  end
  api.nvim_buf_set_extmark(buffer, namespace, row_with_room(row, hint), 0, { virt_text = hint, hl_mode = "combine" })
  local unmap = keymap.borrow(buffer, bindings)
  return function()
    unmap()
    if api.nvim_buf_is_valid(buffer) then
      api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
    end
  end
end

return M
