-- The session that the panel shows: opens it, subscribes to its transcript, and sends the requests that act on it.
-- Text that the user sent and the server did not take always goes back to the prompt.

local Items = require("zagent.items")
local task = require("zagent.task")

---@class zagent.SendOptions
---@field interrupt? boolean Stop the running step first.
---@field is_typed? boolean The user typed all of it. Only then does a leading `!` run a shell command.

---@class zagent.SessionHooks
---@field changed fun() Something other than streamed text has changed.
---@field opened fun() An attempt to open a session has ended.
---@field restore_draft fun(text: string, session_id: string?)

---@class zagent.Session
---@field id? string
---@field items zagent.Items
---@field status table The transcript's status, as the protocol page describes it.
---@field is_open boolean The running server has it open.
---@field held? function[] The notifications that wait while a session is being opened.
---@field package revision integer
---@field package sending integer How many messages are on their way.
---@field package connection zagent.Connection
---@field package hooks zagent.SessionHooks
---@field open async fun(method: string, params: table) Shows the session that the request gives in place of this one.
local Session = {}
Session.__index = Session

--- The transcript carries their text.
Session.DELTA_EVENTS = { "text_delta", "reasoning_delta", "tool_output" }

---@param connection zagent.Connection
---@param hooks zagent.SessionHooks
---@return zagent.Session
function Session.new(connection, hooks)
  local self = setmetatable({ connection = connection, hooks = hooks, items = Items.new() }, Session)
  self.status, self.is_open, self.revision, self.sending = {}, false, 0, 0
  self.open = task.shared(function(method, params)
    self:load(method, params)
  end)
  return self
end

--- The server has gone. The id stays, so that the next request resumes the session.
function Session:disconnect()
  local last = self.status
  self.is_open = false
  self.status = { model = last.model, mode = last.mode, context = last.context, usage = last.usage }
  self.hooks.changed()
end

--- Opens the session, or a new one if there is none.
---@async
function Session:ready()
  if not self.is_open or self.held then
    self.open(self.id and "session/resume" or "session/new", { sessionId = self.id })
  end
end

---@async
---@param method string
---@param params? table
---@return any
function Session:request(method, params)
  self:ready()
  return self.connection:request(method, vim.tbl_extend("error", params or {}, { sessionId = self.id }))
end

---@return boolean
function Session:is_running()
  return self.status.running == true or self.sending > 0
end

function Session:require_idle()
  if self:is_running() then
    error("A turn is running. Wait for it, or use :Zagent cancel.", 0)
  end
end

--- The server may delete a session that had nothing in it. A new one then takes its place.
---@package
---@async
---@param method string
---@param params table
---@return string
function Session:request_id(method, params)
  if method == "session/resume" and params.sessionId == self.id and self.items:is_blank() then
    local resumed = self.connection:try(method, params)
    return (resumed or self.connection:request("session/new", {})).sessionId
  end
  return self.connection:request(method, params).sessionId
end

---@package
---@async
---@param method string
---@param params table
function Session:load(method, params)
  local held, drafts = {}, {}
  self.held = held
  self.hooks.changed()
  local ok, failure = pcall(function()
    local id = self:request_id(method, params)
    local snapshot = self.connection:request("session/subscribe", { sessionId = id, skipEvents = Session.DELTA_EVENTS })
    self.id, self.is_open, self.revision = id, true, snapshot.revision
    self.items:reset(snapshot)
    self:set_status(snapshot.status)
    drafts = snapshot.drafts or {}
  end)
  self.held = nil
  self.hooks.opened()
  for _, draft in ipairs(drafts) do
    self.hooks.restore_draft(draft.text, self.id)
  end
  for _, deliver in ipairs(held) do
    deliver()
  end
  self.hooks.changed()
  if not ok then
    error(failure, 0)
  end
end

---@package
---@param status table
function Session:set_status(status)
  self.status = status
  if not status.context and not status.running then
    -- The server measures the context when it is asked, and reports it in the next status.
    task.run(function()
      pcall(self.connection.request, self.connection, "session/context", { sessionId = self.id })
    end)
  end
end

--- Shows the page before those that are loaded.
---@async
function Session:load_earlier()
  local id, cursor = self.id, self.items.cursor
  local page = self:request("session/items", { cursor = cursor })
  if id == self.id and cursor == self.items.cursor then
    self.items:prepend(page)
  end
end

--- The items of the whole session, newest first. The pages that this fetches are not shown.
---@async
---@return zagent.Item[]
function Session:all_items()
  self:ready()
  local items, cursor = vim.iter(self.items.list):rev():totable(), self.items.cursor
  while cursor do
    local page = self:request("session/items", { cursor = cursor })
    cursor = page.cursor
    vim.list_extend(items, vim.iter(page.items):rev():totable())
  end
  return items
end

--- Starts a turn, or steers the one that runs.
---@async
---@param text string
---@param options zagent.SendOptions
function Session:send(text, options)
  self.sending = self.sending + 1
  self.hooks.changed()
  local params = { text = text, interrupt = options.interrupt, literal = not options.is_typed or nil }
  local ok, failure = pcall(self.request, self, "session/send", params)
  self.sending = self.sending - 1
  if not ok then
    self.hooks.restore_draft(text)
    self.items:notice(failure, "error")
  end
  self.hooks.changed()
end

--- Runs the handler of a notification now, or once the session that is being opened is there.
---@param handle function
---@param ... any
function Session:after_opening(handle, ...)
  local arguments = { ... }
  if self.held then
    table.insert(self.held, function()
      self:after_opening(handle, unpack(arguments))
    end)
  else
    handle(...)
  end
end

--- Of another session, only the text that it hands back matters.
---@param params { sessionId: string, revision: integer, changes: table[] }
function Session:on_transcript(params)
  local is_new, only_text = params.sessionId == self.id and params.revision > self.revision, true
  for _, change in ipairs(params.changes) do
    only_text = only_text and change.op == "append"
    if change.op == "draft" then
      self.hooks.restore_draft(change.draft.text, params.sessionId)
    elseif is_new and change.op == "status" then
      self:set_status(change.status)
    elseif is_new then
      self.items:apply(change)
    end
  end
  if is_new and not only_text then
    self.hooks.changed()
  end
end

return Session
