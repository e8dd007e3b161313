-- Builds the content of the tray, the window between the chat and the prompt: a question, or else the turn's progress.

local View = require("zagent.chat.view")
local text = require("zagent.text")

local M = {}

local TODO_MARKS = {
  pending = { "○ ", "Normal" },
  in_progress = { "● ", "ZagentRunning" },
  completed = { "✓ ", "ZagentMuted" },
}
local SUBJECTS = { Bash = "command", ExitPlanMode = "plan", WebFetch = "url", Read = "file_path" }

---@class zagent.Tray
---@field title string
---@field group string
---@field lines { [1]: string, [2]: string? }[] Each with its highlight.
---@field line? integer The one to keep in sight.

---@param tray zagent.Tray
---@param whole string
---@param group string|fun(line: string): string?
local function add(tray, whole, group)
  for _, line in ipairs(text.lines(whole)) do
    table.insert(tray.lines, { line, type(group) == "string" and group or group(line) })
  end
end

--- The command or diff is shown unshortened and unchanged, since the user approves exactly that.
---@param request zagent.PermissionRequest
---@param waiting integer
---@return zagent.Tray
function M.question(request, waiting)
  local title = request.toolName == "Bash" and "Run this command" or request.title or request.toolName
  local tray = {
    title = ("%s%s?%s"):format(
      request.agentName and request.agentName .. ": " or "",
      text.truncate(title, 200),
      waiting > 1 and (" (1 of %d)"):format(waiting) or ""
    ),
    group = "ZagentQuestion",
    lines = {},
  }
  local subject, list = request.input[SUBJECTS[request.toolName]], request.input.items or request.input.files
  if request.diff and request.diff ~= "" then
    -- The title names a single file. With several, each needs its header.
    local has_more_files = request.diff:find("\n%-%-%- [^\n]*\n%+%+%+ ")
    local diff = has_more_files and request.diff or request.diff:gsub("^%-%-%- [^\n]*\n%+%+%+ [^\n]*\n@@", "@@")
    add(tray, diff, View.diff_group)
  elseif type(subject) == "string" then
    add(tray, subject, "Normal")
  elseif request.toolName == "Trust" or request.toolName == "Save" then
    add(tray, table.concat(list or {}, "\n"), "Normal")
  else
    add(tray, vim.inspect(request.input), "Normal")
  end
  local repeats = request.reason == ("It runs `%s`."):format(subject)
    or (request.riskLevel ~= "high" and vim.startswith(request.reason, "It changes"))
  if not repeats then
    add(tray, request.reason, request.riskLevel == "high" and "ZagentWarning" or "ZagentMuted")
  end
  if request.suggestedRule then
    add(tray, "Always would allow: " .. request.suggestedRule:gsub("\n", ", "), "ZagentMuted")
  end
  return tray
end

---@param session zagent.Session
---@return zagent.Tray? tray Nil if there is nothing to show.
function M.progress(session)
  local tray = { title = "Queued", group = "ZagentBar", lines = {} }
  local done = #vim.tbl_filter(function(todo)
    return todo.status == "completed"
  end, session.todos)
  if done < #session.todos or (done > 0 and session.running) then
    tray.title = ("To do %d/%d"):format(done, #session.todos)
    for index, todo in ipairs(session.todos) do
      local mark = TODO_MARKS[todo.status] or TODO_MARKS.pending
      add(tray, mark[1] .. text.truncate(todo.content, 200), mark[2])
      tray.line = tray.line or todo.status ~= "completed" and index or nil
    end
  end
  for _, input in ipairs(session.queued) do
    add(tray, "» " .. text.truncate(input.text, 200), "ZagentUser")
    tray.line = #tray.lines
  end
  return #tray.lines > 0 and tray or nil
end

return M
