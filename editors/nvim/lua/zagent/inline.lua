-- Inline edits: an instruction for some lines, answered in place with a hunk. No window opens, and whatever there is
-- to say is drawn under the lines, so it never takes the keyboard.

local Anchor = require("zagent.editor.anchor")
local Documents = require("zagent.editor.documents")
local keymap = require("zagent.keymap")
local peers = require("zagent.editor.peers")
local task = require("zagent.task")
local text = require("zagent.text")

local api = vim.api

local MAX_MESSAGE_LINES = 20

local namespace = api.nvim_create_namespace("zagent.inline")

---@class zagent.InlineNote What is drawn for an edit that runs, or that changed nothing.
---@field anchor zagent.Anchor
---@field mark integer
---@field cancel? fun() Set while it runs.

---@class zagent.Inline
---@field model? string The one that the user chose last.
---@field package app zagent.App
---@field package buffers table<integer, { notes: table<zagent.InlineNote, true>, unmap: fun() }>
---@field package unused? string The last instruction, if it changed nothing.
local Inline = {}
Inline.__index = Inline

---@param app zagent.App
---@return zagent.Inline
function Inline.new(app)
  return setmetatable({ app = app, buffers = {} }, Inline)
end

--- Draws a message and its keys under some lines.
---@package
---@param anchor zagent.Anchor
---@param message string
---@param group string
---@param is_running boolean
---@return zagent.InlineNote
function Inline:show(anchor, message, group, is_running)
  local buffer, keys = anchor.buffer, self.app.config.keys
  local window = vim.fn.getwininfo(vim.fn.bufwinid(buffer))[1]
  local lines = text.wrap(message, math.max(window and window.width - window.textoff - 3 or 78, 20), MAX_MESSAGE_LINES)
  local virtual = vim.tbl_map(function(line)
    return { { "▌ ", "ZagentAgent" }, { line, group } }
  end, lines)
  local hint = { { "▌", "ZagentAgent" } }
  for key, name in
    vim.spairs({
      [keys.cancel or ":Zagent cancel"] = is_running and "cancel" or "dismiss",
      [keys.edit or ":Zagent edit"] = not is_running and "try again" or nil,
    })
  do
    vim.list_extend(hint, { { " " .. key, "ZagentKey" }, { " " .. name, "ZagentMuted" } })
  end
  table.insert(virtual, hint)
  local _, last = anchor:lines()
  local mark = api.nvim_buf_set_extmark(buffer, namespace, last - 1, 0, { virt_lines = virtual })
  local note = { anchor = anchor, mark = mark }
  local function dismiss()
    self:dismiss(buffer)
  end
  self.buffers[buffer] = self.buffers[buffer]
    or { notes = {}, unmap = keymap.borrow(buffer, { { key = keys.cancel, name = "cancel", action = dismiss } }) }
  self.buffers[buffer].notes[note] = true
  return note
end

---@package
---@param note zagent.InlineNote
function Inline:hide(note)
  local buffer = note.anchor.buffer
  local shown = self.buffers[buffer]
  if shown and shown.notes[note] then
    shown.notes[note] = nil
    note.anchor:release()
    pcall(api.nvim_buf_del_extmark, buffer, namespace, note.mark)
    if not next(shown.notes) then
      shown.unmap()
      self.buffers[buffer] = nil
    end
  end
end

--- Cancels the buffer's edits, and takes its messages down.
---@param buffer integer
---@return boolean had_any
function Inline:dismiss(buffer)
  local shown = self.buffers[buffer]
  for note in pairs(shown and shown.notes or {}) do
    self:hide(note)
    if note.cancel then
      note.cancel()
    end
  end
  return shown ~= nil
end

--- Takes down the messages of edits that have ended. Returns the lines of the one at the cursor.
---@package
---@param buffer integer
---@return integer? first
---@return integer? last
function Inline:take_messages(buffer)
  local row, found = vim.fn.line("."), {}
  for note in pairs((self.buffers[buffer] or { notes = {} }).notes) do
    if not note.cancel then
      local first, last = note.anchor:lines()
      found = first and first <= row and row <= last and { first, last } or found
      self:hide(note)
    end
  end
  return found[1], found[2]
end

--- Moves a cursor that is still in the edited lines to their first hunk, where the keys that keep and reject work.
---@package
---@param buffer integer
---@param range lsp.Range
function Inline:reveal(buffer, range)
  local review, row = self.app.review, vim.fn.line(".") - 1
  local file = buffer == api.nvim_get_current_buf() and vim.fn.mode(1) == "n" and review:file_of(buffer)
  if file and range.start.line <= row and row <= range["end"].line then
    local hunk = vim.iter(file.hunks):find(function(candidate)
      return review:is_inline(candidate) and candidate.range["end"].line >= range.start.line
    end)
    if hunk and hunk.range.start.line <= range["end"].line then
      api.nvim_win_set_cursor(0, { math.min(hunk.range.start.line + 1, api.nvim_buf_line_count(buffer)), 0 })
      vim.cmd("normal! ^")
      review:follow_cursor()
    end
  end
end

---@package
---@async
---@param note zagent.InlineNote
---@param instruction string
---@param is_selection boolean
---@return table result
function Inline:request(note, instruction, is_selection)
  local app, is_cancelled = self.app, false
  function note.cancel()
    is_cancelled = true
  end
  app.connection:ready()
  local first, last = note.anchor:lines()
  if is_cancelled or not (first and last) then
    return { status = "cancelled" }
  end
  app.focus:report()
  return app.connection:request("edit/inline", {
    uri = vim.uri_from_bufnr(note.anchor.buffer),
    range = peers.lines(first - 1, is_selection and last or first - 1),
    instruction = instruction,
    model = self.model,
  }, function(cancel)
    note.cancel = cancel
  end)
end

--- Asks for an instruction if there is none, and has the lines edited. With no lines, it is the cursor's line.
---@async
---@param buffer integer
---@param first integer? Counted from 1.
---@param last integer?
---@param instruction string
function Inline:ask(buffer, first, last, instruction)
  if not Documents.is_file(buffer) then
    error("An inline edit needs a buffer with a file name.", 0)
  end
  local failed_first, failed_last = self:take_messages(buffer)
  if not first and failed_first ~= failed_last then
    first, last = failed_first, failed_last
  end
  local anchor = Anchor.new(buffer, first or vim.fn.line("."), last or vim.fn.line("."), "ZagentPending")
  if instruction == "" then
    vim.cmd.redraw()
    instruction = vim.trim(task.input("Edit: ", self.unused) or "")
  end
  self.unused = instruction ~= "" and instruction or nil
  if instruction == "" or not anchor:lines() then
    return anchor:release()
  end
  local note = self:show(anchor, text.truncate(instruction, 200) .. " …", "ZagentRunning", true)
  local ok, result = pcall(self.request, self, note, instruction, first ~= nil)
  first, last = anchor:lines()
  self:hide(note)
  result = ok and result or { status = "failed", message = tostring(result) }
  if result.changed then
    self.unused = self.unused ~= instruction and self.unused or nil
    self.app.review.sources.inline[result.sessionId] = true
    self.app.review:refresh()
    self:reveal(buffer, result.range)
    if result.message then
      task.announce(result.message)
    end
  elseif result.message then
    if first and last then
      local group = result.status == "completed" and "Normal" or "ZagentError"
      self:show(Anchor.new(buffer, first, last), result.message, group, false)
    end
    if vim.fn.bufwinid(buffer) == -1 then
      task.announce("The inline edit changed nothing: " .. result.message)
    end
  end
end

return Inline
