-- Builds the content of the tray, the window between the chat and the prompt: a question, or else the turn's progress.

local Approvals = require("zagent.approvals")
local View = require("zagent.chat.view")
local text = require("zagent.text")

local M = {}

local TODO_MARKS = {
  pending = { "○ ", "Normal" },
  in_progress = { "● ", "ZagentRunning" },
  completed = { "✓ ", "ZagentMuted" },
}

---@class zagent.Tray
---@field title string
---@field group string
---@field lines { [1]: string, [2]: string? }[] Each with its highlight.
---@field line? integer The one to keep in sight.
---@field is_markdown? boolean

---@param tray zagent.Tray
---@param whole string
---@param group string|fun(line: string): string?
local function add(tray, whole, group)
  for _, line in ipairs(text.lines(whole)) do
    table.insert(tray.lines, { line, type(group) == "string" and group or group(line) })
  end
end

--- The command or diff is shown unshortened and unchanged, since the user approves exactly that.
---@param question zagent.Question
---@param waiting integer
---@return zagent.Tray
function M.question(question, waiting)
  local subject, diffs = question.subject, question.diffs or {}
  local tray = {
    title = text.truncate(question.title, 200):gsub("%??$", "?", 1)
      .. (waiting > 1 and (" (1 of %d)"):format(waiting) or ""),
    group = "ZagentQuestion",
    lines = {},
    is_markdown = subject and subject.language == "markdown",
  }
  for _, diff in ipairs(diffs) do
    -- The title names a single file. With several, each needs its header.
    add(
      tray,
      #diffs > 1 and diff.unified or diff.unified:gsub("^%-%-%- [^\n]*\n%+%+%+ [^\n]*\n@@", "@@"),
      View.diff_group
    )
  end
  add(tray, subject and subject.text or "", "Normal")
  add(tray, question.text, question.risk == "high" and "ZagentWarning" or "ZagentMuted")
  local always = Approvals.option(question, "allowAlways")
  if question.rules then
    add(tray, "Always would allow: " .. table.concat(question.rules, ", "), "ZagentMuted")
  elseif always then
    add(tray, "Always: " .. always.label, "ZagentMuted")
  end
  return tray
end

--- The to-do list, background tasks, what the turn waits for, and queued steering.
---@param status table The transcript's.
---@return zagent.Tray? tray Nil if there is nothing to show.
function M.progress(status)
  local tray, todos, done = { group = "ZagentBar", lines = {} }, status.todos or {}, 0
  for index, todo in ipairs(todos) do
    local mark = TODO_MARKS[todo.status] or TODO_MARKS.pending
    add(tray, mark[1] .. text.truncate(todo.content, 200), mark[2])
    if todo.status == "completed" then
      done = done + 1
    else
      tray.line = tray.line or index
    end
  end
  if done == #todos and not status.running then
    tray.lines = {}
  end
  tray.title = #tray.lines > 0 and ("To do %d/%d"):format(done, #todos) or nil
  local function add_status(title, line, group)
    add(tray, text.truncate(line, 200), group)
    tray.title, tray.line = tray.title or title, #tray.lines
  end
  for _, running in ipairs(status.tasks or {}) do
    add_status("In the background", "& " .. running.description, "ZagentRunning")
  end
  if status.compaction and not status.compaction.background then
    add_status("Compacting", ("%d%% %s"):format(status.compaction.percentage, status.compaction.message), "ZagentMuted")
  end
  if (status.activity or "") ~= "" then
    add_status("Waiting", status.activity, status.retry and "ZagentWarning" or "ZagentMuted")
  end
  if status.canRetry then
    add_status("Not finished", ":Zagent retry goes on from here", "ZagentMuted")
  end
  for _, input in ipairs(status.queued or {}) do
    add_status("Queued", "» " .. input.text, "ZagentUser")
  end
  return #tray.lines > 0 and tray or nil
end

return M
