-- Turns an item of the transcript into a block: the lines that the chat shows for it, and their style.
-- The style comes from the item's kind, never from its text, so a reply cannot pass for anything else.

local text = require("zagent.text")

local M = {}

--- Neovim lays out a whole wrapped line at every redraw, so longer ones are broken.
local MAX_LINE_BYTES = 1000
local MAX_TOOL_LINES = 2000
local MAX_TITLE_CHARACTERS = 160
local LEVEL_GROUPS = { warning = "ZagentWarning", error = "ZagentError" }
local TOOL_MARKS = { running = "●", done = "✓" }
local COMMAND_LABELS = { running = "Running", done = "Done" }
local TOOL_GROUPS = { running = "ZagentRunning", done = "ZagentTool" }

---@class zagent.Block
---@field lines string[]
---@field style string "markdown", "diff" or the highlight group of the lines.
---@field title? string A line above them, under which they are folded.
---@field is_open? boolean The lines are not folded.
---@field group? string The title's highlight.
---@field speaker? "You"|"zagent"
---@field source? string Of a block that streams: the text that `lines` holds so far.

---@param lines string[]
---@param added string
---@return string[] lines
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
  return lines
end

---@param whole string
---@return string
local function without_final_newlines(whole)
  local last = #whole
  while whole:byte(last) == 10 do
    last = last - 1
  end
  return whole:sub(1, last)
end

---@param whole string?
---@return string[]
local function lines_of(whole)
  return whole and whole:find("%S") and append({}, (without_final_newlines(whole):gsub("^%s*\n", ""))) or {}
end

---@param title string
---@param body string?
---@return zagent.Block
local function folded(title, body)
  local lines = lines_of(body)
  title = (#lines > 0 and "▸ " or "") .. text.truncate(title, MAX_TITLE_CHARACTERS)
  return { title = title, group = "ZagentMuted", lines = lines, style = "ZagentMuted" }
end

---@param output string
---@return string
local function without_escapes(output)
  return (output:gsub("\27%[[%d;?]*%a", ""))
end

---@param lines string[]
---@return string[]
local function shortened(lines)
  if #lines <= MAX_TOOL_LINES then
    return lines
  end
  local half, hidden = MAX_TOOL_LINES / 2, #lines - MAX_TOOL_LINES
  local head = vim.list_extend(vim.list_slice(lines, 1, half), { ("[%d more lines]"):format(hidden) })
  return vim.list_extend(head, lines, #lines - half + 1)
end

---@param status string A tool call's.
---@param label string
---@return string
local function marked(status, label)
  return (TOOL_MARKS[status] or "✗") .. " " .. label
end

---@param item zagent.Item
---@return zagent.Block
local function tool(item)
  local label, output = text.truncate(item.title, MAX_TITLE_CHARACTERS), without_escapes(item.text)
  local lines, added, removed = {}, 0, 0
  if item.subject and item.subject.language ~= "json" and not label:find(item.subject.text, 1, true) then
    lines = lines_of((item.subject.language == "sh" and "$ " or "") .. item.subject.text)
  end
  for _, diff in ipairs(item.diffs or {}) do
    added, removed = added + diff.added, removed + diff.removed
    vim.list_extend(lines, lines_of(diff.unified))
  end
  for _, run in ipairs(item.subagents or {}) do
    for _, step in ipairs(run.steps) do
      table.insert(lines, marked(step.status, text.truncate(step.title, MAX_TITLE_CHARACTERS)))
    end
    vim.list_extend(lines, lines_of(table.concat(run.messages, "\n")))
    vim.list_extend(lines, lines_of(run.background and run.report or nil))
  end
  vim.list_extend(lines, lines_of(output))
  local detail = added + removed > 0 and ("+%d -%d"):format(added, removed) or ""
  if item.status == "running" then
    detail = (output ~= "" or item.subagents) and text.truncate(lines[#lines] or "", 60) or ""
  elseif item.status ~= "done" then
    detail = text.truncate(output, 80)
  end
  return {
    title = vim.trim(marked(item.status, label .. "  " .. detail)),
    group = TOOL_GROUPS[item.status] or "ZagentError",
    lines = shortened(lines),
    style = item.diffs and "diff" or "ZagentMuted",
    speaker = "zagent",
  }
end

--- A call whose output the user is meant to read: their own command, whose prompt is above it, or their answers.
---@param item zagent.Item
---@return zagent.Block
local function open_tool(item)
  local label = item.byUser and (COMMAND_LABELS[item.status] or "Failed") or "Asked you"
  return {
    title = marked(item.status, label),
    group = TOOL_GROUPS[item.status] or "ZagentError",
    lines = shortened(lines_of(without_escapes(item.text))),
    is_open = true,
    style = "ZagentOutput",
    speaker = not item.byUser and "zagent" or nil,
  }
end

---@type table<string, fun(item: zagent.Item): zagent.Block>
local KINDS = {
  tool = function(item)
    return (item.byUser or item.toolKind == "ask") and open_tool(item) or tool(item)
  end,
  prompt = function(item)
    local lines = lines_of(item.text)
    for _, attachment in ipairs(item.attachments or {}) do
      table.insert(lines, "+ " .. text.truncate(attachment.name, MAX_TITLE_CHARACTERS))
    end
    return { lines = lines, style = item.shell and "ZagentOutput" or "markdown", speaker = "You" }
  end,
  text = function(item)
    local source = without_final_newlines(item.text)
    return { lines = lines_of(source), style = "markdown", speaker = "zagent", source = source }
  end,
  reasoning = function(item)
    local source = without_final_newlines(item.text)
    return vim.tbl_extend("error", folded("Reasoning", source), { speaker = "zagent", source = source })
  end,
  -- The tray shows it.
  question = function()
    return { lines = {}, style = "ZagentMuted" }
  end,
  turnEnd = function(item)
    return { lines = lines_of(item.text), style = item.status == "cancelled" and "ZagentMuted" or "ZagentError" }
  end,
}

--- Context, markers, notices and unknown kinds are drawn by their `title`, `text` and `level`.
---@param item zagent.Item
---@return zagent.Block
function M.of(item)
  if KINDS[item.kind] then
    return KINDS[item.kind](item)
  elseif item.title then
    return folded(item.title, item.text)
  end
  return { lines = lines_of(item.text), style = LEVEL_GROUPS[item.level] or "ZagentMuted" }
end

--- Adds streamed text to a block in place, so that the cost does not grow with the reply.
---@param block zagent.Block
---@param item zagent.Item
---@return integer? first_line The first line that may have changed. Nil if the block has to be made anew.
function M.extend(block, item)
  local source, first_line = block.source and without_final_newlines(item.text), #block.lines
  if source and first_line > 0 and vim.startswith(source, block.source) then
    append(block.lines, source:sub(#block.source + 1))
    block.source = source
    return first_line
  end
end

return M
