-- Formats the agent's status for the window bar and for status lines.

local text = require("zagent.text")

local M = {}

local MIN_NAME_CHARACTERS = 10

---@class zagent.Status
---@field state "off"|"starting"|"ready"|"working"|"compacting"|"waiting"|"stopped"
---@field questions integer How many wait in the chat that is shown.
---@field others zagent.OtherChats
---@field hunks integer How many are unreviewed.
---@field session_id? string
---@field model? string
---@field mode? string
---@field tokens? integer What the context holds.
---@field window? integer
---@field cost? number The session's, in US dollars.

--- It holds no percent sign, which status-line plugins would read as an item.
---@param status zagent.Status
---@param width? integer The last parts are left out until it fits.
---@return string
function M.summary(status, width)
  local parts = { status.state == "waiting" and "needs you" or status.state }
  if status.mode and status.mode ~= "default" then
    table.insert(parts, status.mode)
  end
  for _, state in ipairs({ "waiting", "finished", "running" }) do
    local count = status.others[state]
    if count > 0 then
      table.insert(parts, ("%d %s %s"):format(count, count == 1 and "chat" or "chats", state))
    end
  end
  if status.hunks > 0 then
    table.insert(parts, status.hunks .. " to review")
  end
  if status.tokens and status.window then
    table.insert(parts, text.tokens(status.tokens) .. "/" .. text.tokens(status.window) .. " tokens")
  end
  while #parts > 1 and vim.api.nvim_strwidth(table.concat(parts, " · ")) > (width or math.huge) do
    table.remove(parts)
  end
  return table.concat(parts, " · ")
end

--- The model and the cost, or as much of them as fits.
---@param status zagent.Status
---@param width integer
---@return string
function M.model(status, width)
  local cost = status.cost and status.cost > 0 and (" $%.2f"):format(status.cost) or ""
  local name, room = status.model or "", width - #cost
  if vim.api.nvim_strwidth(name) > room then
    name = room >= MIN_NAME_CHARACTERS and text.fit(name:match("[^/]*$"), room) or ""
  end
  return room >= 0 and name .. cost or ""
end

return M
