-- The plugin's root object. It creates the other parts, restarts a server that has crashed, and refreshes the panel.

local Chats = require("zagent.chats")
local Connection = require("zagent.connection")
local Diagnostics = require("zagent.editor.diagnostics")
local Documents = require("zagent.editor.documents")
local Drafts = require("zagent.chat.drafts")
local Focus = require("zagent.editor.focus")
local Inline = require("zagent.inline")
local Panel = require("zagent.chat.panel")
local Prompt = require("zagent.chat.prompt")
local Questions = require("zagent.questions")
local Review = require("zagent.review")
local Session = require("zagent.session")
local View = require("zagent.chat.view")
local context = require("zagent.editor.context")
local handlers = require("zagent.handlers")
local highlights = require("zagent.chat.highlights")
local hints = require("zagent.chat.hints")
local keys = require("zagent.chat.keys")
local status = require("zagent.status")
local task = require("zagent.task")
local tray = require("zagent.chat.tray")

local api = vim.api

local MAX_RESTARTS = 3
local RESTART_WINDOW_MS = 60000
local REFRESH_MS = 15
local SAVE_DRAFT_MS = 300

---@class zagent.App
---@field config zagent.Config
---@field connection zagent.Connection
---@field session zagent.Session
---@field chats zagent.Chats
---@field drafts zagent.Drafts
---@field inline zagent.Inline
---@field questions zagent.Questions
---@field review zagent.Review
---@field panel zagent.Panel
---@field prompt zagent.Prompt
---@field focus zagent.Focus
---@field documents zagent.Documents
---@field diagnostics zagent.Diagnostics
---@field package crashes integer[]
---@field package must_open_panel boolean A question waits, and the panel has not opened for it yet.
---@field package shown? zagent.Status
---@field package reviewed_session? string|false The session whose hunks were last asked for.
---@field refresh_soon fun()
local App = {}
App.__index = App

---@param config zagent.Config
---@return zagent.App
function App.new(config)
  local self = setmetatable({ config = config, crashes = {}, must_open_panel = false }, App)
  local group = api.nvim_create_augroup("zagent", {})
  self.refresh_soon = task.throttled(REFRESH_MS, function()
    self:emit_status()
    task.run(function()
      self:refresh()
    end)
  end)
  self.connection = Connection.new(config, {
    handlers = handlers.methods(self),
    commands = handlers.commands(self),
    started = function()
      self.documents:attach_all()
      self.focus:report()
      self.refresh_soon()
      task.run(function()
        self.review:reopen()
      end)
    end,
    exited = function(failure)
      self:recover(failure)
    end,
  })
  self.diagnostics, self.focus = Diagnostics.new(group), Focus.new(self.connection, group)
  self.documents = Documents.new(self.connection, group, function(buffer)
    self.diagnostics:expire(buffer)
  end)
  self.session = Session.new(self.connection, {
    changed = function()
      self:on_session_changed()
    end,
    opened = function()
      self.drafts:bring_back()
    end,
    restore_draft = function(unsent, session_id)
      self.drafts:restore(unsent, session_id)
    end,
  })
  self.chats, self.drafts, self.inline = Chats.new(self), Drafts.new(self), Inline.new(self)
  self.questions, self.review = Questions.new(self), Review.new(self, group)
  local function prepare(buffer)
    keys.map_panel(self, buffer)
  end
  local save_draft_soon = task.throttled(SAVE_DRAFT_MS, function()
    self.drafts:save()
  end)
  self.prompt = Prompt.new(self.session, prepare, save_draft_soon)
  self.panel = Panel.new(config, View.new(self.session.items, prepare), self.prompt, prepare, group)
  highlights.define()
  api.nvim_create_autocmd("ColorScheme", { group = group, callback = highlights.define })
  api.nvim_create_autocmd(
    { "CmdwinLeave", "VimResized", "WinResized" },
    { group = group, callback = self.refresh_soon }
  )
  api.nvim_create_autocmd({ "WinEnter", "ModeChanged" }, {
    group = group,
    callback = function()
      if #self.questions.waiting > 0 then
        self.refresh_soon()
      end
    end,
  })
  api.nvim_create_autocmd("VimLeavePre", {
    group = group,
    callback = function()
      self.questions:abandon_all()
      self.drafts:save()
    end,
  })
  return self
end

---@param config zagent.Config
function App:configure(config)
  self.config, self.connection.config, self.panel.config = config, config, config
end

---@return string
function App:root()
  return self.connection.root or self.connection:wanted_root()
end

function App:on_session_changed()
  self.must_open_panel = self.questions:update() or self.must_open_panel
  local session_id = self.session.is_open and self.session.id
  if session_id ~= self.reviewed_session then
    self.reviewed_session = session_id
    self.review.refresh_soon()
  end
  self.refresh_soon()
end

---@package
---@param failure string?
function App:recover(failure)
  self.chats.states = {}
  self.session:disconnect()
  self.review.refresh_soon()
  if not failure then
    return
  end
  table.insert(self.crashes, 1, vim.uv.now())
  self.crashes[MAX_RESTARTS + 2] = nil
  local earliest = self.crashes[MAX_RESTARTS + 1]
  if earliest and vim.uv.now() - earliest < RESTART_WINDOW_MS then
    self.session.items:notice(failure .. " It keeps stopping; :Zagent restart tries again.", "error")
    return
  end
  task.run(function()
    self.connection:ready()
    if self.session.id then
      self.session:ready()
      self.session.items:notice(failure .. " It was restarted, and the session goes on.", "warning")
    end
  end)
end

---@return zagent.Status
function App:status()
  local session, current, questions = self.session, self.session.status, #self.questions.waiting
  local state = "ready"
  if questions > 0 then
    state = "waiting"
  elseif session.held then
    state = "starting"
  elseif not self.connection.client then
    state = self.connection.root and "stopped" or "off"
  elseif current.compaction and not current.compaction.background then
    state = "compacting"
  elseif session:is_running() then
    state = "working"
  end
  return {
    state = state,
    questions = questions,
    others = self.chats:others(),
    hunks = self.review.count,
    session_id = session.id,
    model = current.model,
    mode = current.mode,
    tokens = current.context and current.context.tokens,
    window = current.context and current.context.window,
    cost = current.usage and current.usage.cost,
  }
end

--- Fires `ZagentStatus` and redraws status lines if the status has changed.
---@package
function App:emit_status()
  local now = self:status()
  if not vim.deep_equal(now, self.shown) then
    self.shown = now
    api.nvim_exec_autocmds("User", { pattern = "ZagentStatus", data = now, modeline = false })
    vim.cmd("redrawstatus!")
  end
end

--- Draws the window bars and the tray.
function App:refresh()
  -- No window can open or close while the command-line window is up.
  if vim.fn.getcmdwintype() ~= "" then
    return
  end
  if self.must_open_panel then
    self.must_open_panel = false
    self.panel:open()
  end
  local now, question, bindings = self:status(), self.questions.waiting[1], self.config.keys
  local room = self.panel:width() - #"  zagent "
  local summary = status.summary(now, room)
  local header = Panel.label("  zagent ", "ZagentKey")
    .. Panel.label(summary, "ZagentBar")
    .. "%=%<"
    .. Panel.label(status.model(now, room - api.nvim_strwidth(summary) - 3) .. " ", "ZagentBar")
  if not question then
    local listed = hints.for_prompt(bindings, self.session:is_running(), self.session.status.canRetry)
    local bar = hints.bar(listed, self.panel:width())
    return self.panel:update(header, tray.progress(self.session.status), bar .. "%=")
  end
  local reply = self.questions:reply_to(question)
  local listed = hints.for_question(bindings, question, reply)
  -- The keys that answer work in the panel, in Normal mode.
  local way_there = not self.panel:has_focus() and (bindings.open or ":Zagent") or vim.fn.mode() == "i" and "<Esc>"
  table.insert(listed, 1, { way_there, "→" })
  local bar, more_keys = hints.bar(listed, self.panel:width())
  local shown = tray.question(reply, {
    waiting = now.questions,
    queued = self.session.status.queued or {},
    more_keys = more_keys,
    send_key = bindings.send or "<CR>",
    width = self.panel:width(),
  })
  self.panel:update(header, shown, bar .. "%=")
end

--- Opens the panel, and a session behind it.
---@param enter boolean
function App:show(enter)
  self.panel:open()
  self:refresh()
  if enter then
    local question = self.questions.waiting[1]
    self.panel:focus(not question or question.questions ~= nil)
  end
  task.run(function()
    local ok, failure = pcall(self.session.ready, self.session)
    if not ok and not self.session:is_running() then
      self.session.items:notice(tostring(failure), "error")
    end
  end)
end

--- Adds a buffer, or some of its lines, to the draft.
---@async
---@param buffer integer
---@param first? integer
---@param last? integer
function App:attach(buffer, first, last)
  local source = first and last and { buffer = buffer, first = first, last = last }
  self.prompt:add(context.buffer(self.session, buffer, first, last), source)
  self:show(true)
end

---@param message string
---@param options? zagent.SendOptions
function App:ask(message, options)
  if message:find("%S") then
    self.focus:report()
    task.run(function()
      self.session:send(message, options or {})
    end)
    -- Last, since a panel that has no room must not cost the prompt.
    self.panel:open()
    self.panel:follow()
  end
end

--- Sends the draft. While the model waits for an answer to a question of its own, the draft is that answer.
---@async
---@param interrupt? boolean
function App:submit(interrupt)
  local draft, question = self.prompt:take(), self.questions.waiting[1]
  self.drafts:save()
  if question and question.questions and not interrupt then
    self.questions:reply_with(question, vim.trim(draft))
  else
    self:ask(vim.trim(draft), { interrupt = interrupt, is_typed = not draft:find("^%s") })
  end
end

return App
