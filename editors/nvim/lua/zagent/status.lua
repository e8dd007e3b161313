-- Formats the agent's status for the window bar and for status lines.

local text = require("zagent.text")

local M = {}

---@class zagent.Status
---@field state "off"|"starting"|"ready"|"working"|"compacting"|"waiting"|"stopped"
---@field questions integer How many permission prompts wait.
---@field hunks integer How many are unreviewed.
---@field session_id? string
---@field model? string
---@field mode? string
---@field tokens? integer What the context holds.
---@field window? integer
---@field cost? number The session's, in US dollars.

--- It holds no percent sign, which status-line plugins would read as an item.
---@param status zagent.Status
---@return string
function M.summary(status)
  local parts = { status.state == "waiting" and "needs you" or status.state }
  if status.mode and status.mode ~= "default" then
    table.insert(parts, status.mode)
  end
  if status.hunks > 0 then
    table.insert(parts, status.hunks .. " to review")
  end
  if status.tokens and status.window then
    table.insert(parts, text.tokens(status.tokens) .. "/" .. text.tokens(status.window))
  end
  return table.concat(parts, " · ")
end

return M
