-- Keeps a draft for each chat, on disk, so that it outlasts a visit to another chat, `:quit` and a crash.
-- A chat with no prompt yet may be deleted, so its draft is stored under this process's id until it has one.

local store = require("zagent.store")

---@class zagent.Drafts
---@field package app zagent.App
---@field package saved_in? string The file that mirrors the prompt buffer.
local Drafts = {}
Drafts.__index = Drafts

---@param app zagent.App
---@return zagent.Drafts
function Drafts.new(app)
  return setmetatable({ app = app }, Drafts)
end

---@package
---@param session_id string
---@return string
function Drafts:path_of(session_id)
  return store.path(self.app:root(), session_id .. ".draft")
end

--- The id of the chat that the prompt buffer belongs to, if it belongs to one.
---@package
---@return string?
function Drafts:owner()
  local session = self.app.session
  return not session.held and not session.items:is_blank() and session.id or nil
end

---@return boolean saved
function Drafts:save()
  local path, draft = self:path_of(self:owner() or ("process-%d"):format(vim.uv.os_getpid())), self.app.prompt:draft()
  if not store.write(path, draft:find("%S") and draft or "") then
    return false
  end
  if self.saved_in and self.saved_in ~= path then
    store.write(self.saved_in, "")
  end
  self.saved_in = path
  return true
end

--- Empties the prompt before another chat is shown. A draft that has no chat, or cannot be stored, goes along.
function Drafts:put_away()
  if self:owner() and self:save() then
    self.saved_in = nil
    self.app.prompt:clear()
  end
end

--- Puts the stored draft of the chat that is shown into the prompt. A new chat gets those of Neovims that have ended.
function Drafts:bring_back()
  local owner = self:owner()
  local names = { owner }
  for _, process_id in ipairs(owner and {} or store.find(self.app:root(), "^process%-(%d+)%.draft$")) do
    local _, _, reason = vim.uv.kill(tonumber(process_id) --[[@as integer]], 0)
    names[#names + 1] = reason == "ESRCH" and "process-" .. process_id or nil
  end
  for _, name in ipairs(names) do
    local path = self:path_of(name)
    if path ~= self.saved_in then
      self.app.prompt:restore_draft(store.read(path))
      if self:save() and path ~= self.saved_in then
        store.write(path, "")
      end
    end
  end
end

--- Adds words that were not delivered to a chat's draft.
---@param unsent string
---@param session_id string?
function Drafts:restore(unsent, session_id)
  local path = unsent ~= "" and session_id and session_id ~= self.app.session.id and self:path_of(session_id)
  if not (path and store.write(path, vim.trim(unsent .. "\n" .. store.read(path)))) then
    self.app.prompt:restore_draft(unsent)
  end
end

---@param session_id string
---@return boolean
function Drafts:exists(session_id)
  return vim.uv.fs_stat(self:path_of(session_id)) ~= nil
end

return Drafts
