-- Some whole lines of a buffer, followed through edits.

local api = vim.api

local namespace = api.nvim_create_namespace("zagent.anchor")

---@class zagent.Anchor
---@field buffer integer
---@field package id integer
local Anchor = {}
Anchor.__index = Anchor

---@param buffer integer
---@param first integer Counted from 1.
---@param last integer
---@param highlight? string
---@return zagent.Anchor
function Anchor.new(buffer, first, last, highlight)
  local end_col = #(api.nvim_buf_get_lines(buffer, last - 1, last, false)[1] or "")
  local mark = { end_row = last - 1, end_col = end_col, strict = false, line_hl_group = highlight }
  return setmetatable({ buffer = buffer, id = api.nvim_buf_set_extmark(buffer, namespace, first - 1, 0, mark) }, Anchor)
end

--- Where the lines are now. Nil once the buffer is unloaded.
---@return integer? first Counted from 1.
---@return integer? last
function Anchor:lines()
  local mark = api.nvim_buf_is_loaded(self.buffer)
    and api.nvim_buf_get_extmark_by_id(self.buffer, namespace, self.id, { details = true })
  if mark and mark[1] then
    local count = api.nvim_buf_line_count(self.buffer)
    return math.min(mark[1] + 1, count), math.min(math.max(mark[1], mark[3].end_row) + 1, count)
  end
end

function Anchor:release()
  if api.nvim_buf_is_valid(self.buffer) then
    api.nvim_buf_del_extmark(self.buffer, namespace, self.id)
  end
end

return Anchor
