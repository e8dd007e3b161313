-- Inline edits: an instruction for some lines, answered in place with a hunk. No window opens, and whatever there is
-- to say is drawn under the lines, so it never takes the keyboard.

local Anchor = require("zagent.editor.anchor")
local Documents = require("zagent.editor.documents")
local keymap = require("zagent.keymap")
local task = require("zagent.task")
local text = require("zagent.text")

local api = vim.api

local MAX_MESSAGE_LINES = 20

local namespace = api.nvim_create_namespace("zagent.inline")

---@class zagent.InlineNote What is drawn for an edit that runs, or that changed nothing.
---@field anchor zagent.Anchor
---@field mark integer
---@field instruction? string Set while it runs, like `cancel`.
---@field cancel? fun()

---@class zagent.InlineEdit One that has landed.
---@field sessionId string
---@field turnId string
---@field instruction string
---@field buffer integer
---@field after_turn? string The chat's last turn with file changes, at the time.

---@class zagent.Inline
---@field model? string The one that the user chose last.
---@field landed zagent.InlineEdit[] Newest first.
---@field package app zagent.App
---@field package buffers table<integer, { notes: table<zagent.InlineNote, true>, unmap: fun() }>
---@field package unused_instruction? string The last instruction, if it changed nothing.
local Inline = {}
Inline.__index = Inline

---@param app zagent.App
---@return zagent.Inline
function Inline.new(app)
  return setmetatable({ app = app, buffers = {}, landed = {} }, Inline)
end

--- Neovim does not scroll to virtual lines, so those under a window's last lines would be out of sight.
---@param window integer
---@param line integer
---@param count integer Of virtual lines under it.
local function make_room(window, line, count)
  api.nvim_win_call(window, function()
    local top = vim.fn.line("w0")
    if line >= top and line <= vim.fn.line("w$") then
      local used = api.nvim_win_text_height(0, { start_row = top - 1, end_row = line - 1 }).all
      local lacking = math.max(used + count - vim.fn.winheight(0), 0)
      vim.fn.winrestview({ topline = math.min(top + lacking, vim.fn.line(".")) })
    end
  end)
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
  for _, pair in ipairs({
    { keys.cancel, is_running and "cancel" or "dismiss" },
    { not is_running and keys.edit, "try again" },
  }) do
    if pair[1] then
      vim.list_extend(hint, { { " " .. pair[1], "ZagentKey" }, { " " .. pair[2], "ZagentMuted" } })
    end
  end
  table.insert(virtual, hint)
  local _, last = anchor:lines()
  local mark = api.nvim_buf_set_extmark(buffer, namespace, last - 1, 0, { virt_lines = virtual })
  if window and last then
    make_room(window.winid, last, #virtual)
  end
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
---@return boolean has_cancelled
function Inline:dismiss(buffer)
  local has_cancelled = false
  for note in pairs((self.buffers[buffer] or { notes = {} }).notes) do
    self:hide(note)
    if note.cancel then
      note.cancel()
      has_cancelled, self.unused_instruction = true, note.instruction
    end
  end
  return has_cancelled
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
---@param is_selection boolean
---@return table result
function Inline:request(note, is_selection)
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
    range = Documents.line_range(first - 1, is_selection and last or first - 1),
    instruction = note.instruction,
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
    instruction = vim.trim(task.input("Edit: ", self.unused_instruction) or "")
  end
  self.unused_instruction = not anchor:lines() and instruction or nil
  if instruction == "" or self.unused_instruction then
    return anchor:release()
  end
  local note = self:show(anchor, text.truncate(instruction, 200) .. " …", "ZagentRunning", true)
  note.instruction = instruction
  local ok, result = pcall(self.request, self, note, first ~= nil)
  first, last = anchor:lines()
  self:hide(note)
  result = ok and result or { status = "failed", message = tostring(result) }
  if result.changed then
    local edit = { sessionId = result.sessionId, turnId = result.turnId, instruction = instruction, buffer = buffer }
    edit.after_turn = self.app.session.status.undoTurnId
    table.insert(self.landed, 1, edit)
    self.app.review.sources.inline[result.sessionId] = true
    self.app.review:refresh()
    self:reveal(buffer, result.range)
    if result.message then
      task.announce(result.message)
    end
  elseif result.message then
    self.unused_instruction = instruction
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
