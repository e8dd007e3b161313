-- Tells the server which file the user is in, and what is selected. The chat and other special buffers never count.

local Documents = require("zagent.editor.documents")
local task = require("zagent.task")

local api = vim.api

local DELAY_MS = 200

---@class zagent.Focus
---@field package connection zagent.Connection
---@field package buffer? integer
---@field package selection? lsp.Range
local Focus = {}
Focus.__index = Focus

---@param connection zagent.Connection
---@param group integer
---@return zagent.Focus
function Focus.new(connection, group)
  local self = setmetatable({ connection = connection }, Focus)
  local report_soon = task.throttled(DELAY_MS, function()
    self:report()
  end)
  api.nvim_create_autocmd({ "BufEnter", "CursorMoved", "ModeChanged" }, {
    group = group,
    callback = function()
      if self:update() then
        report_soon()
      end
    end,
  })
  self:update()
  return self
end

---@package
---@return boolean changed
function Focus:update()
  local buffer = api.nvim_get_current_buf()
  -- Loading or saving a hidden buffer enters it for a moment, in a window of this type.
  if vim.fn.win_gettype() == "autocmd" or not Documents.is_file(buffer) then
    return false
  end
  local selection
  if vim.fn.mode():find("^[vV\22]") then
    local one, other = vim.fn.line("v"), vim.fn.line(".")
    selection = Documents.line_range(math.min(one, other) - 1, math.max(one, other))
  end
  local changed = buffer ~= self.buffer or not vim.deep_equal(selection, self.selection)
  self.buffer, self.selection = buffer, selection
  return changed
end

--- The file that the user was last in.
---@return integer?
function Focus:file()
  return self.buffer and Documents.is_file(self.buffer) and self.buffer or nil
end

--- This also brings the server's copy of every buffer up to date.
function Focus:report()
  local buffer = self:file()
  self.connection:notify(
    "editor/focus",
    buffer and { uri = vim.uri_from_bufnr(buffer), selection = self.selection } or {}
  )
end

return Focus
