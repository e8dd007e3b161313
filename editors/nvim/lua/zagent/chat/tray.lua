-- Builds the content of the tray, the window between the chat and the prompt: a question, or else the turn's progress.

local Questions = require("zagent.questions")
local View = require("zagent.chat.view")
local batch = require("zagent.questions.batch")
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
---@field lines { [1]: string, [2]: string?, target: integer? }[] Each with its highlight, and its file or option.
---@field id? string While this stays the same, so does the user's place in the window.
---@field line? integer The one to keep in sight.
---@field is_markdown? boolean
---@field is_prose? boolean Its lines may break between words.

---@param tray zagent.Tray
---@param whole string
---@param group string|fun(line: string): string?
---@param target? integer
local function add(tray, whole, group, target)
  for _, line in ipairs(text.lines(whole)) do
    table.insert(tray.lines, { line, type(group) == "string" and group or group(line), target = target })
  end
end

--- One of the model's own questions, with its numbered options.
---@param tray zagent.Tray
---@param question zagent.Question
---@param reply zagent.Reply
---@param send_key string
local function add_choice(tray, question, reply, send_key)
  local choice, answer, count = question.questions[reply.step], reply.answers[reply.step], #question.questions
  tray.id, tray.is_prose = question.id .. reply.step, true
  tray.title = text.truncate(choice.header or "A question", 60)
    .. (count > 1 and (" (%d of %d)"):format(reply.step, count) or "")
  add(tray, choice.question, "ZagentOutput")
  for number, option in ipairs(choice.options or {}) do
    local is_selected = vim.list_contains(answer.selected, number - 1)
    local box = (choice.multiSelect and "[%s]" or "(%s)"):format(is_selected and "x" or " ")
    add(tray, ("%s %d %s"):format(box, number, text.truncate(option.label, 500)), "ZagentKey", number)
    for _, line in ipairs(text.lines(option.description or "")) do
      add(tray, "      " .. line, "ZagentMuted", number)
    end
    for _, line in ipairs(text.lines(option.preview or "")) do
      add(tray, "      │ " .. line, "ZagentOutput", number)
    end
  end
  add(tray, answer.text and "» " .. answer.text or "", "ZagentUser")
  local kinds = not (choice.options or {})[1] and "your answer"
    or choice.multiSelect and "numbers or your own words"
    or "a number or your own words"
  add(tray, ("Type %s below, then %s."):format(kinds, send_key), "ZagentMuted")
end

--- The command or diff is shown unshortened and unchanged, since the user approves exactly that.
--- The list of files and the reason come first, so that a long diff does not push them out of sight.
---@param tray zagent.Tray
---@param question zagent.Question
---@param reply zagent.Reply
---@param width integer
local function add_request(tray, question, reply, width)
  -- The window breaks lines anywhere, for the sake of the command or diff.
  local function add_prose(prose, group)
    add(tray, table.concat(text.wrap(prose, math.max(width - 2, 10)), "\n"), group)
  end
  local subject, files, always = question.subject, batch.files(question), Questions.option(question, "allowAlways")
  tray.title = text.truncate(question.title, 200):gsub("%??$", "?", 1)
  tray.is_markdown = subject and subject.language == "markdown"
  tray.is_prose = tray.is_markdown
  for _, file in ipairs(#files > 1 and files or {}) do
    add(tray, batch.label(file, reply), reply.excluded[file.path] and "ZagentMuted" or "ZagentOutput", file.number)
  end
  add(tray, subject and subject.text or "", "Normal")
  add_prose(question.text, question.risk == "high" and "ZagentWarning" or "ZagentMuted")
  for _, file in ipairs(files) do
    for _, part in ipairs(reply.excluded[file.path] and {} or file.parts) do
      -- The title names a single file. With several, each needs its header.
      local unified = #question.diffs > 1 and part.unified
        or part.unified:gsub("^%-%-%- [^\n]*\n%+%+%+ [^\n]*\n@@", "@@")
      add(tray, unified, View.diff_group, file.number)
    end
  end
  if question.rules then
    add_prose("Always would allow: " .. table.concat(question.rules, ", "), "ZagentMuted")
  elseif always and question.questionKind ~= "plan" then
    add_prose("Always: " .. always.label, "ZagentMuted")
  end
end

---@class zagent.QuestionSetting What surrounds a question.
---@field waiting integer How many questions there are.
---@field queued { text: string }[] Steering.
---@field more_keys string[] The hints that did not fit in the window bar.
---@field send_key string
---@field width integer

---@param reply zagent.Reply
---@param setting zagent.QuestionSetting
---@return zagent.Tray
function M.question(reply, setting)
  local question = reply.question
  local tray = { id = question.id, title = "", group = "ZagentQuestion", lines = {} }
  add(tray, table.concat(setting.more_keys, "\n"), "ZagentMuted")
  for _, input in ipairs(setting.queued) do
    add(tray, "Queued » " .. text.truncate(input.text, 200), "ZagentUser")
  end
  if question.questions then
    add_choice(tray, question, reply, setting.send_key)
  else
    add_request(tray, question, reply, setting.width)
  end
  tray.title = tray.title .. (setting.waiting > 1 and (" (%d more waiting)"):format(setting.waiting - 1) or "")
  return tray
end

--- The to-do list, background tasks, what the turn waits for, and queued steering.
---@param status table The transcript's.
---@return zagent.Tray? tray Nil if there is nothing to show.
function M.progress(status)
  local tray, todos, done = { group = "ZagentBar", lines = {}, is_prose = true }, status.todos or {}, 0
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
    add_status("In the background · :Zagent tasks", "& " .. running.description, "ZagentRunning")
  end
  if status.compaction and not status.compaction.background then
    add_status("Compacting", ("%d%% %s"):format(status.compaction.percentage, status.compaction.message), "ZagentMuted")
  end
  if (status.activity or "") ~= "" then
    add_status("Waiting", status.activity, status.retry and "ZagentWarning" or "ZagentMuted")
  end
  for _, input in ipairs(status.queued or {}) do
    add_status("Queued", "» " .. input.text, "ZagentUser")
  end
  return #tray.lines > 0 and tray or nil
end

return M
