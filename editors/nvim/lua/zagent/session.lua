-- The current conversation: its state, kept from events, and the requests that act on it.
-- Text that the user sent and the agent did not take always goes back to the prompt.

local Transcript = require("zagent.chat.transcript")
local log = require("zagent.log")
local narration = require("zagent.chat.narration")
local task = require("zagent.task")

local ENTRIES_AT_A_TIME = 50
local REJECTIONS = {
  no_active_turn = "The turn ended first. Send it again.",
  input_too_large = "That is too long to steer with. Send it when the turn has ended.",
}

---@class zagent.Event
---@field sessionId string
---@field turnId? string
---@field type string
---@field payload table

---@class zagent.Todo
---@field content string
---@field status "pending"|"in_progress"|"completed"

---@class zagent.SessionHooks
---@field changed fun()
---@field on_event fun(event: zagent.Event)
---@field restore_draft fun(text: string)

---@class zagent.Session
---@field id? string
---@field transcript zagent.Transcript
---@field todos zagent.Todo[]
---@field queued { pendingInputId: string, text: string }[]
---@field is_open boolean The running server has it open.
---@field running boolean
---@field compacting boolean
---@field model? string
---@field mode? string
---@field tokens? integer
---@field window? integer
---@field cost? number
---@field held? zagent.Event[] Events that wait while a session is opened.
---@field package connection zagent.Connection
---@field package hooks zagent.SessionHooks
---@field package accepted boolean The server has taken the prompt of the running turn.
---@field package cancelled boolean
---@field package rewound boolean
---@field package reopen async fun(method: string, params: table)
local Session = {}
Session.__index = Session

---@param connection zagent.Connection
---@param hooks zagent.SessionHooks
---@return zagent.Session
function Session.new(connection, hooks)
  local self = setmetatable({ connection = connection, hooks = hooks, transcript = Transcript.new() }, Session)
  self.todos, self.running, self.rewound = {}, false, false
  self:disconnect()
  self.reopen = task.shared(function(method, params)
    self:load(method, params)
  end)
  return self
end

--- The server has gone. The id stays, so that the next request resumes the session.
function Session:disconnect()
  self.is_open, self.compacting, self.queued = false, false, {}
end

--- Opens the session, or a new one if there is none.
---@async
function Session:ready()
  if not self.is_open or self.held then
    self.reopen(self.id and "session/resume" or "session/new", { sessionId = self.id })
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

function Session:require_idle()
  if self.running then
    error("A turn is running. Wait for it, or use :Zagent cancel.", 0)
  end
end

--- Leaves this session for the one that the request gives.
---@async
---@param method "session/new"|"session/resume"|"session/fork"
---@param params table
function Session:switch(method, params)
  self:require_idle()
  if self.held then
    pcall(self.ready, self)
  end
  local previous = self.is_open and self.id
  self.reopen(method, params)
  if previous and previous ~= self.id then
    self.connection:request("session/close", { sessionId = previous })
  end
end

---@package
---@async
---@param method string
---@param params table
function Session:load(method, params)
  self.held = {}
  self.hooks.changed()
  local ok, failure = pcall(function()
    local id = self.connection:request(method, params).sessionId
    if id ~= self.id then
      self.tokens, self.cost, self.queued = nil, nil, {}
    end
    self.id, self.is_open = id, true
    self:replay(method == "session/new" and {} or self:entries())
  end)
  local held = self.held or {}
  self.held = nil
  for _, event in ipairs(held) do
    self:on_event(event)
  end
  self.hooks.changed()
  if not ok then
    error(failure, 0)
  end
  self:measure()
end

--- The whole log.
---@async
---@return zagent.Entry[]
function Session:entries()
  local entries, cursor = {}, nil
  repeat
    local page = self.connection:request("session/history", { sessionId = self.id, cursor = cursor })
    cursor = page.cursor
    vim.list_extend(entries, page.entries)
  until not cursor
  return entries
end

---@package
---@async
---@param entries zagent.Entry[]
function Session:replay(entries)
  entries = log.active_branch(entries)
  self.transcript:clear()
  self.todos = log.todos(entries)
  for index, entry in ipairs(entries) do
    narration.entry(self.transcript, entry)
    if index % ENTRIES_AT_A_TIME == 0 then
      task.sleep(1)
    end
  end
  if #self.transcript.blocks == 0 then
    self.transcript:notice("Write below. @ attaches a file, and / begins a command.")
  end
end

--- Asks how full the context is, for the times when no model call has said so.
---@package
function Session:measure()
  task.run(function()
    local id = self.id
    local ok, report = pcall(self.connection.request, self.connection, "session/context", { sessionId = id })
    if ok and id == self.id then
      self.tokens, self.window, self.cost = report.tokens, report.window, report.usage.cost
      self.hooks.changed()
    end
  end)
end

--- Shows the log again if the conversation was rewound.
---@async
function Session:catch_up()
  if self.rewound and self.is_open then
    self.rewound = false
    self.reopen("session/resume", { sessionId = self.id })
  end
end

--- Begins a turn and waits for its end, or steers the one that runs.
---@async
---@param text string
---@param interrupt? boolean
function Session:send(text, interrupt)
  if self.running and self:steer(text, interrupt) then
    return
  end
  self.running, self.accepted, self.cancelled = true, false, false
  self.hooks.changed()
  local ok, outcome = pcall(function()
    self:ready()
    return self.cancelled and { status = "cancelled" } or self:request("turn/run", { text = text })
  end)
  self.running = false
  if not self.accepted or (ok and outcome.status == "blocked") then
    self.hooks.restore_draft(text)
  end
  if not ok then
    self.transcript:notice(outcome, "ZagentError")
  end
  self.hooks.changed()
  self:catch_up()
end

---@package
---@async
---@param text string
---@param interrupt? boolean
---@return boolean settled False if the turn ended first, so that the text can begin the next.
function Session:steer(text, interrupt)
  local ok, outcome = pcall(self.request, self, "turn/steer", { text = text, interrupt = interrupt })
  if ok and outcome.rejected == "no_active_turn" and not self.running then
    return false
  end
  if not ok or outcome.rejected then
    self.hooks.restore_draft(text)
    error(ok and (REJECTIONS[outcome.rejected] or outcome.rejected) or outcome, 0)
  end
  return true
end

---@async
function Session:cancel()
  self.cancelled = true
  if self.is_open then
    self.connection:request("turn/cancel", { sessionId = self.id })
  end
end

---@param event zagent.Event
function Session:on_event(event)
  if self.held then
    table.insert(self.held, event)
  elseif event.sessionId == self.id then
    narration.event(self.transcript, event)
    if event.type ~= "text_delta" and event.type ~= "reasoning_delta" and event.type ~= "tool_output" then
      self:track(event.type, event.payload)
      self.hooks.on_event(event)
      self.hooks.changed()
    end
  end
end

---@package
---@param kind string
---@param payload table
function Session:track(kind, payload)
  if kind == "session_started" or kind == "session_resumed" or kind == "session_configured" then
    self.model, self.mode = payload.model, payload.mode
  elseif kind == "turn_input_received" then
    self.accepted = true
  elseif kind == "usage" then
    self.tokens, self.window, self.cost = payload.contextTokens, payload.window, payload.session.cost
  elseif kind == "todos_changed" then
    self.todos = payload.todos
  elseif kind == "turn_steer_queued" then
    table.insert(self.queued, payload)
  elseif kind == "turn_steer_drained" or kind == "turn_steer_discarded" then
    self.queued = vim.tbl_filter(function(input)
      return input.pendingInputId ~= payload.pendingInputId
    end, self.queued)
    if kind == "turn_steer_discarded" then
      self.hooks.restore_draft(payload.text)
    end
  elseif kind == "compact_started" or kind == "compact_completed" or kind == "compact_failed" then
    self.compacting = kind == "compact_started" and not payload.background
    self.tokens = payload.truePostCompactTokenCount or self.tokens
  elseif kind == "rewind_triggered" then
    self.rewound = self.rewound or payload.scope == "conversation" or payload.scope == "both"
  elseif kind == "context_cleared" then
    self.todos = {}
    self:measure()
  end
end

return Session
