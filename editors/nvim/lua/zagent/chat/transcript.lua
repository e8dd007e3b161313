-- The conversation as a list of blocks, built from live events or from the log. It knows no buffer or window.
-- What a block is comes from the event that made it, never from its text, so a reply cannot pass for anything else.

local text = require("zagent.text")

--- Neovim lays out a whole wrapped line at every redraw, so longer ones are broken.
local MAX_LINE_BYTES = 1000
local MAX_FOLDED_LINES = 2000
local TITLE_CHARACTERS = 160

---@class zagent.Block
---@field title? string A line above the body.
---@field group? string The title's highlight.
---@field lines string[]
---@field style string "markdown", "diff" or the body's highlight group.
---@field bar? string The highlight of a bar beside it, in the gutter, where no reply can draw.
---@field folded? boolean
---@field spaced? boolean A blank line comes first.
---@field label? string A tool call's own title, without its state.
---@field command? string

---@class zagent.Transcript
---@field blocks zagent.Block[]
---@field changed fun(block: zagent.Block?, first_line: integer?) With no block, all were dropped.
---@field package step { text?: zagent.Block, reasoning?: zagent.Block, all: zagent.Block[] } What is streaming.
---@field package calls table<string, zagent.Block> By tool call id and by task id.
---@field package speaker? string
local Transcript = {}
Transcript.__index = Transcript

---@param lines string[]
---@param added string
local function append(lines, added)
  local index = math.max(#lines, 1)
  for line in vim.gsplit((lines[index] or "") .. added:gsub("\r", ""), "\n", { plain = true }) do
    local at = 1
    while #line - at >= MAX_LINE_BYTES do
      local limit = at + MAX_LINE_BYTES
      local space = line:sub(limit - 80, limit - 1):match(".*() ")
      local cut = space and limit - 80 + space or limit + math.max(vim.str_utf_start(line, limit), -3)
      lines[index], index, at = line:sub(at, cut - 1), index + 1, cut
    end
    lines[index], index = line:sub(at), index + 1
  end
end

---@param whole string
---@return string[]
local function lines_of(whole)
  local lines = {}
  if whole:find("%S") then
    append(lines, (whole:gsub("\n$", "")))
  end
  return lines
end

---@param output string
---@return string
local function without_colours(output)
  return (output:gsub("\27%[[%d;?]*%a", ""))
end

---@return zagent.Transcript
function Transcript.new()
  local self = setmetatable({ changed = function() end }, Transcript)
  self:clear()
  return self
end

function Transcript:clear()
  self.blocks, self.calls, self.step, self.speaker = {}, {}, { all = {} }, nil
  self.changed()
end

---@package
---@param block zagent.Block
---@return zagent.Block
function Transcript:add(block)
  local last = self.blocks[#self.blocks]
  if block.spaced == nil then
    local follows_heading = last ~= nil and last.style == "heading"
    block.spaced = last ~= nil and not follows_heading and not (last.folded and block.folded)
  end
  table.insert(self.blocks, block)
  self.changed(block)
  return block
end

---@package
---@param speaker "You"|"zagent"
function Transcript:turn_to(speaker)
  if self.speaker ~= speaker or speaker == "You" then
    self.speaker = speaker
    local group = speaker == "You" and "ZagentUser" or "ZagentAgent"
    self:add({ title = speaker, group = group, bar = group, lines = {}, style = "heading" })
  end
end

---@param message string
function Transcript:user(message)
  self:end_step()
  self:turn_to("You")
  self:add({ lines = lines_of(message), style = "markdown", bar = "ZagentUser" })
end

---@param kind "text"|"reasoning"
---@param delta string
function Transcript:stream(kind, delta)
  local block = self.step[kind]
  if not block then
    delta = delta:gsub("^%s*\n", "")
    if delta == "" then
      return
    end
    self:turn_to("zagent")
    local reasoning =
      { title = "▸ Reasoning", group = "ZagentMuted", lines = {}, style = "ZagentMuted", folded = true }
    block = self:add(kind == "text" and { lines = {}, style = "markdown" } or reasoning)
    self.step[kind] = block
    table.insert(self.step.all, block)
  end
  local first = math.max(#block.lines, 1)
  append(block.lines, delta)
  self.changed(block, first)
end

function Transcript:end_step()
  for _, block in ipairs(self.step.all) do
    while #block.lines > 1 and block.lines[#block.lines] == "" do
      table.remove(block.lines)
      self.changed(block, #block.lines)
    end
  end
  self.step = { all = {} }
end

--- The model call is tried again, so what it streamed is void.
function Transcript:withdraw_step()
  for _, block in ipairs(self.step.all) do
    block.title, block.lines, block.spaced = nil, {}, false
    self.changed(block)
  end
  self.step = { all = {} }
end

---@param message string
---@param group? string
function Transcript:notice(message, group)
  self:add({ lines = lines_of(message), style = group or "ZagentMuted" })
end

--- Text that the user did not type, folded under a title.
---@param title string
---@param body string
function Transcript:aside(title, body)
  local line = "▸ " .. text.truncate(title, TITLE_CHARACTERS)
  self:add({ title = line, group = "ZagentMuted", lines = lines_of(body), style = "ZagentMuted", folded = true })
end

---@param id string
---@param title string
---@param command? string Shown in full, where the title cannot hold it.
function Transcript:begin_call(id, title, command)
  self:end_step()
  self:turn_to("zagent")
  local label = text.truncate(title, TITLE_CHARACTERS)
  self.calls[id] = self:add({
    label = label,
    title = "● " .. label,
    group = "ZagentRunning",
    command = command and not label:find(command, 1, true) and "$ " .. command .. "\n" or nil,
    lines = {},
    style = "ZagentMuted",
    folded = true,
  })
end

--- Lets a subagent's reports find the call that started it.
---@param task_id string
---@param call_id string
function Transcript:link(task_id, call_id)
  self.calls[task_id] = self.calls[call_id]
end

---@param id string
---@param output string
function Transcript:call_output(id, output)
  local block = self.calls[id]
  if block then
    append(block.lines, without_colours(output))
    if #block.lines > MAX_FOLDED_LINES then
      block.lines = vim.list_slice(block.lines, #block.lines - MAX_FOLDED_LINES / 2)
    end
    if block.group == "ZagentRunning" then
      local latest = block.lines[#block.lines] ~= "" and block.lines[#block.lines] or block.lines[#block.lines - 1]
      block.title = ("● %s  %s"):format(block.label, text.truncate(latest or "", 60))
    end
    self.changed(block)
  end
end

---@param id string
---@param output string
---@param failed boolean?
---@param diff string?
function Transcript:end_call(id, output, failed, diff)
  local block = self.calls[id]
  if not block then
    return
  end
  local detail = failed and text.truncate(output, 80) or ""
  block.lines = lines_of((block.command or "") .. without_colours(output))
  if diff and diff ~= "" then
    local marks = { ["+"] = 0, ["-"] = 0 }
    for mark in (diff:match("\n@@.*") or ""):gmatch("\n([+-])") do
      marks[mark] = marks[mark] + 1
    end
    detail = marks["+"] + marks["-"] > 0 and ("+%d -%d"):format(marks["+"], marks["-"]) or ""
    block.lines, block.style = vim.list_extend(lines_of(diff), block.lines, 2), "diff"
  end
  if #block.lines > MAX_FOLDED_LINES then
    local note = ("[%d more lines]"):format(#block.lines - MAX_FOLDED_LINES)
    block.lines = vim.list_extend(vim.list_slice(block.lines, 1, MAX_FOLDED_LINES), { note })
  end
  block.title = vim.trim(("%s %s  %s"):format(failed and "✗" or "✓", block.label, detail))
  block.group = failed and "ZagentError" or "ZagentTool"
  self.changed(block)
end

return Transcript
