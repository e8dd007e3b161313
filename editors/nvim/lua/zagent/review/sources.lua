-- The sessions whose hunks are shown: the open chats, and those of inline edits. It merges their lists.

local store = require("zagent.store")

local INVALID_PARAMS = vim.lsp.protocol.ErrorCodes.InvalidParams

---@class zagent.ReviewSources
---@field inline table<string, true> The ids of the sessions of inline edits.
---@field package with_hunks table<string, true> As of the last list.
---@field package changed_at table<string, number> When each turn last changed a file, by its id.
---@field package app zagent.App
local Sources = {}
Sources.__index = Sources

---@param app zagent.App
---@return zagent.ReviewSources
function Sources.new(app)
  return setmetatable({ app = app, inline = {}, with_hunks = {}, changed_at = {} }, Sources)
end

---@param turn_id string
function Sources:note_change(turn_id)
  self.changed_at[turn_id] = vim.uv.hrtime()
end

--- Larger for a later change. Of changes from before Neovim started, an inline edit is taken for the later.
---@param hunk zagent.ReviewHunk
---@return number
function Sources:recency(hunk)
  return self.changed_at[hunk.turnId] or (self.inline[hunk.sessionId] and 1 or 0)
end

--- The server lists no session of inline edits, so a file names each one that has hunks.
---@package
---@param session_id string
---@param has_hunks boolean
function Sources:set_has_hunks(session_id, has_hunks)
  if self.inline[session_id] and has_hunks ~= (self.with_hunks[session_id] == true) then
    store.write(store.path(self.app:root(), session_id .. ".inline"), has_hunks and "\n" or "")
  end
  self.with_hunks[session_id] = has_hunks or nil
end

--- Opens the sessions that had hunks when the last server stopped. One that another editor has open is passed over.
---@async
function Sources:reopen()
  local app = self.app
  self.inline = {}
  for _, session_id in ipairs(store.find(app:root(), "^(.*)%.inline$")) do
    self.inline[session_id], self.with_hunks[session_id] = true, true
  end
  for _, session_id in ipairs(vim.tbl_keys(self.with_hunks)) do
    if session_id ~= app.session.id then
      local _, failure = app.connection:try("session/resume", { sessionId = session_id })
      if failure and failure.code == INVALID_PARAMS then
        self:set_has_hunks(session_id, false)
      end
      if failure then
        self.inline[session_id], self.with_hunks[session_id] = nil, nil
      end
    end
  end
end

--- A fork has the hunks of its original, and each is listed once.
---@param by_path table<string, zagent.ReviewFile>
---@param files zagent.ReviewFile[]
---@param session_id string
local function merge(by_path, files, session_id)
  for _, file in ipairs(files) do
    local merged, known = by_path[file.path] or { path = file.path, uri = file.uri, hunks = {} }, {}
    by_path[file.path] = merged
    for _, hunk in ipairs(merged.hunks) do
      known[hunk.turnId .. hunk.id] = hunk
    end
    for _, hunk in ipairs(file.hunks) do
      local twin = known[hunk.turnId .. hunk.id]
      hunk.sessionId, hunk.twins = session_id, {}
      table.insert(twin and twin.twins or merged.hunks, hunk)
    end
  end
end

--- The hunks of all the sessions, by path and then by line.
---@async
---@return zagent.ReviewFile[]
function Sources:list()
  local app, by_path = self.app, {}
  local shown = app.session.is_open and { [app.session.id] = true } or {}
  for session_id in vim.spairs(vim.tbl_extend("force", shown, app.chats.states, self.inline, self.with_hunks)) do
    -- A server that has stopped is not started for this. A chat may close while the others are listed.
    local listed = app.connection.client and app.connection:try("review/list", { sessionId = session_id })
    if listed then
      merge(by_path, listed.files or {}, session_id)
      self:set_has_hunks(session_id, (listed.files or {})[1] ~= nil)
    end
  end
  local files = {}
  for _, file in vim.spairs(by_path) do
    table.sort(file.hunks, function(one, other)
      local gap = one.range.start.line - other.range.start.line
      return gap < 0 or (gap == 0 and self:recency(one) > self:recency(other))
    end)
    for index, hunk in ipairs(file.hunks) do
      local above = file.hunks[index - 1]
      hunk.is_covered = above and above.sessionId ~= hunk.sessionId and vim.deep_equal(above.range, hunk.range)
    end
    table.insert(files, file)
  end
  return files
end

return Sources
