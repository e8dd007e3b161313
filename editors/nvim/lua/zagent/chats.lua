-- The chats that are open on the server. The panel shows one, and the others go on behind it.

local task = require("zagent.task")

---@class zagent.ChatState
---@field sessionId string
---@field state? "idle"|"running"|"waiting"|"closed"
---@field taskCount? integer
---@field unseen? string How its last turn ended, if that was after the user left it.
---@field label? string The state, in words.
---@field alert? { kind: string, message: string }

---@class zagent.ListedChat: zagent.ChatState
---@field title string
---@field updatedAt string
---@field blank? boolean

---@class zagent.OtherChats How many of the chats that are not shown are in each state.
---@field waiting integer
---@field running integer
---@field finished integer

---@class zagent.Chats
---@field states table<string, zagent.ChatState> Of the open chats, by id.
---@field package app zagent.App
local Chats = {}
Chats.__index = Chats

---@param app zagent.App
---@return zagent.Chats
function Chats.new(app)
  return setmetatable({ app = app, states = {} }, Chats)
end

---@param chat zagent.ChatState
---@return boolean
local function is_busy(chat)
  return chat.state == "running" or chat.state == "waiting" or (chat.taskCount or 0) > 0
end

---@param chat zagent.ChatState
function Chats:on_state(chat)
  local app = self.app
  self.states[chat.sessionId] = chat.state ~= "closed" and chat or nil
  if chat.alert and chat.sessionId ~= app.session.id then
    task.announce(chat.alert.message, " :Zagent resume", chat.alert.kind ~= "finished" and vim.log.levels.WARN or nil)
  elseif chat.alert and chat.alert.kind ~= "waiting" and not app.panel:is_visible() then
    task.announce(chat.alert.message, " :Zagent shows it")
  end
  app:on_session_changed()
end

---@return boolean
function Chats:is_any_busy()
  return vim.iter(vim.tbl_values(self.states)):any(is_busy)
end

---@param id string
---@return boolean
function Chats:waits_elsewhere(id)
  return id ~= self.app.session.id and (self.states[id] or {}).state == "waiting"
end

---@return zagent.OtherChats
function Chats:others()
  local counts = { waiting = 0, running = 0, finished = 0 }
  for id, chat in pairs(self.states) do
    local group = chat.state == "waiting" and "waiting" or chat.unseen and "finished" or is_busy(chat) and "running"
    if group and id ~= self.app.session.id then
      counts[group] = counts[group] + 1
    end
  end
  return counts
end

--- Another chat that waits for the user, or else one that has finished unseen.
---@return string? id
function Chats:most_urgent()
  local finished
  for id, chat in vim.spairs(self.states) do
    if self:waits_elsewhere(id) then
      return id
    end
    finished = finished or (chat.unseen and id)
  end
  return finished
end

--- The project's chats: those with a state to tell first, and within each group the newest first.
---@async
---@param limit integer
---@return zagent.ListedChat[]
function Chats:list(limit)
  local active, rest, cursor = {}, {}, nil
  repeat
    local page = self.app.connection:request("session/list", { cursor = cursor })
    cursor = page.cursor
    for _, chat in ipairs(page.sessions) do
      if not chat.blank then
        table.insert(chat.label and active or rest, chat)
      end
    end
  until not cursor or #active + #rest >= limit
  return #active + #rest > 0 and vim.list_extend(active, rest) or error("This project has no past session.", 0)
end

--- Shows the chat that the request gives. The one that is left goes on, and keeps its draft.
---@async
---@param method "session/new"|"session/resume"|"session/fork"
---@param params table
function Chats:switch(method, params)
  local app, session = self.app, self.app.session
  if session.held then
    pcall(session.ready, session)
  end
  local previous = session.is_open and session.id
  -- A fork takes the draft along.
  if method ~= "session/fork" then
    app.drafts:put_away()
  end
  session.open(method, params)
  if previous and previous ~= session.id then
    task.run(function()
      app.connection:request("session/leave", { sessionId = previous })
    end)
  end
end

return Chats
