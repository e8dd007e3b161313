-- The plugin's root object. It creates the other parts, routes the server's requests and refreshes the panel.

local Approvals = require("zagent.approvals")
local Connection = require("zagent.connection")
local Diagnostics = require("zagent.editor.diagnostics")
local Documents = require("zagent.editor.documents")
local Focus = require("zagent.editor.focus")
local Panel = require("zagent.chat.panel")
local Prompt = require("zagent.chat.prompt")
local Review = require("zagent.review")
local Session = require("zagent.session")
local View = require("zagent.chat.view")
local context = require("zagent.editor.context")
local edits = require("zagent.editor.edits")
local highlights = require("zagent.chat.highlights")
local keys = require("zagent.chat.keys")
local navigation = require("zagent.editor.navigation")
local status = require("zagent.status")
local task = require("zagent.task")
local text = require("zagent.text")
local tray = require("zagent.chat.tray")

local api = vim.api

local MAX_RESTARTS = 3
local RESTART_WINDOW_MS = 60000
local REFRESH_MS = 15

---@class zagent.App
---@field config zagent.Config
---@field connection zagent.Connection
---@field session zagent.Session
---@field approvals zagent.Approvals
---@field review zagent.Review
---@field panel zagent.Panel
---@field prompt zagent.Prompt
---@field focus zagent.Focus
---@field package documents zagent.Documents
---@field package diagnostics zagent.Diagnostics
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
    handlers = self:handlers(),
    commands = self:commands(),
    started = function()
      self.documents:attach_all()
      self.focus:report()
      self.refresh_soon()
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
    on_event = function(event)
      if event.type == "review_changed" then
        self.review.refresh_soon()
      end
      self:emit_user_event(event)
    end,
    restore_draft = function(unsent)
      self.prompt:restore_draft(unsent)
    end,
  })
  self.approvals, self.review = Approvals.new(self), Review.new(self, group)
  local function prepare(buffer)
    keys.map_panel(self, buffer)
  end
  self.prompt = Prompt.new(self.session, prepare)
  self.panel = Panel.new(config, View.new(self.session.items, prepare), self.prompt, prepare, group)
  highlights.define()
  api.nvim_create_autocmd("ColorScheme", { group = group, callback = highlights.define })
  api.nvim_create_autocmd({ "CmdwinLeave", "VimResized" }, { group = group, callback = self.refresh_soon })
  api.nvim_create_autocmd({ "WinEnter", "ModeChanged" }, {
    group = group,
    callback = function()
      if #self.approvals.waiting > 0 then
        self.refresh_soon()
      end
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
  self.must_open_panel = self.approvals:update() or self.must_open_panel
  local session_id = self.session.is_open and self.session.id
  if session_id ~= self.reviewed_session then
    self.reviewed_session = session_id
    self.review.refresh_soon()
  end
  self.refresh_soon()
end

---@package
---@return table<string, fun(params: any): any>
function App:handlers()
  --- Sends pending buffer changes before the answer, because the server continues as soon as it has the answer.
  local function after_sync(answer)
    self.focus:report()
    return answer
  end
  local function encoding()
    return assert(self.connection.client).offset_encoding
  end
  return {
    ["zagent/event"] = function(event)
      self.session:on_event(event)
    end,
    ["zagent/transcript"] = function(params)
      self.session:on_transcript(params)
    end,
    ["workspace/applyEdit"] = function(params)
      return after_sync(edits.apply(self.documents, params, encoding()))
    end,
    ["zagent/document/save"] = function(params)
      return after_sync({ saved = self.documents:save(params.uri) })
    end,
    ["zagent/document/reload"] = function(params)
      return after_sync({ reloaded = self.documents:reload(vim.uri_to_bufnr(params.uri)) })
    end,
    ["zagent/editor/diagnostics"] = function(params)
      local buffer = params.uri and self.documents:load(params.uri)
      return { diagnostics = self.diagnostics:collect(buffer, params.waitMs or 0) }
    end,
    ["zagent/editor/navigate"] = function(params)
      return { locations = navigation.locate(params, params.uri and self.documents:load(params.uri), encoding()) }
    end,
  }
end

--- The server's code actions would otherwise open the chat file of editors with no plugin.
---@package
---@return table<string, fun(command: lsp.Command)>
function App:commands()
  local function mention(uri, range)
    if type(uri) ~= "string" then
      return nil
    end
    local first = type(range) == "table" and range.start.line + 1 or nil
    local last = first and math.max(first, range["end"].line + (range["end"].character > 0 and 1 or 0))
    return context.file(self.session, vim.uri_to_fname(uri), first, last)
  end
  return {
    ["zagent.chat"] = function()
      self:show(true)
    end,
    ["zagent.ask"] = function(command)
      local message, uri, range = unpack(command.arguments or {})
      task.run(function()
        self:ask(table.concat({ message, mention(uri, range) }, "\n"))
      end)
    end,
    ["zagent.attach"] = function(command)
      task.run(function()
        self.prompt:add(mention(unpack(command.arguments or {})) or "")
        self:show(true)
      end)
    end,
  }
end

---@package
---@param event zagent.Event
function App:emit_user_event(event)
  local kind = event.type
  if kind == "turn_completed" and event.payload.status ~= "cancelled" and not self.panel:is_visible() then
    task.notify(
      ("The turn %s. :Zagent shows it."):format(event.payload.status == "completed" and "is done" or "stopped")
    )
  end
  local name = ("_" .. kind):gsub("_(%l)", string.upper)
  api.nvim_exec_autocmds("User", { pattern = "Zagent" .. name, data = event, modeline = false })
end

---@package
---@param failure string?
function App:recover(failure)
  self.session:disconnect()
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
  local session, current, questions = self.session, self.session.status, #self.approvals.waiting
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
  local now, question = self:status(), self.approvals.waiting[1]
  local spent = now.cost and now.cost > 0 and (" $%.2f"):format(now.cost) or ""
  local header = Panel.label("  zagent ", "ZagentKey")
    .. Panel.label(status.summary(now), "ZagentBar")
    .. "%=%<"
    .. Panel.label(" " .. text.truncate(now.model or "", 40) .. spent .. " ", "ZagentBar")
  local shown = question and tray.question(question, now.questions) or tray.progress(self.session.status)
  local focus_hint = not self.panel:has_focus() and " :Zagent →" or vim.fn.mode() == "i" and " <Esc> →" or nil
  self.panel:update(header, shown, keys.hints(self.config.keys, question, self.session:is_running(), focus_hint))
end

--- Opens the panel, and a session behind it.
---@param enter boolean
function App:show(enter)
  self.panel:open()
  self:refresh()
  if enter then
    self.panel:focus(#self.approvals.waiting == 0)
  end
  task.run(function()
    local ok, failure = pcall(self.session.ready, self.session)
    if not ok and not self.session:is_running() then
      self.session.items:notice(tostring(failure), "error")
    end
  end)
end

---@param message string
---@param interrupt? boolean
function App:ask(message, interrupt)
  if message:find("%S") then
    self.focus:report()
    task.run(function()
      self.session:send(message, interrupt)
    end)
    -- Last, since a panel that has no room must not cost the prompt.
    self.panel:open()
    self.panel:follow()
  end
end

--- Sends the draft.
---@param interrupt? boolean
function App:submit(interrupt)
  self:ask(self.prompt:take(), interrupt)
end

return App
