-- The keys that answer a question. They are mapped in Normal mode only, so that nothing typed as text can answer one.

local keymap = require("zagent.keymap")
local task = require("zagent.task")

local M = {}

local DECISIONS = { allow_turn = "allowTurn", allow_session = "allowSession", allow_always = "allowAlways" }

---@param app zagent.App
---@param number? integer
local function exclude(app, number)
  require("zagent.actions").exclude(app, { text = tostring(number or "") })
end

--- <CR> in the tray: selects the option, or leaves out the file, that the cursor is on.
---@async
---@param app zagent.App
function M.activate(app)
  local question, number = app.questions.waiting[1], app.panel:tray_target()
  if question and number and question.questions then
    app.questions:select(question, number)
  elseif question and number and question.canExclude then
    exclude(app, number)
  end
end

---@param app zagent.App
---@param buffer integer
function M.map_answers(app, buffer)
  local keys, questions = app.config.keys, app.questions
  ---@param name string
  ---@param action async fun(question: zagent.Question, count: integer?)
  local function map(name, action)
    keymap.set(buffer, "n", keys[name], name, function()
      local question = questions:first()
      if questions:is_seen() then
        action(question, vim.v.count > 0 and vim.v.count or nil)
      end
    end)
  end
  map("allow", function(question, count)
    if not question.questions then
      questions:answer(question, "allow")
    elseif count then
      questions:select(question, count)
    else
      questions:advance(question, 1)
    end
  end)
  for name, decision in pairs(DECISIONS) do
    map(name, function(question)
      questions:answer(question, decision)
    end)
  end
  map("deny", function(question)
    questions:answer(question, "deny")
  end)
  map("deny_with_reason", function(question)
    local reason = task.input("Tell the agent why not: ")
    if reason then
      questions:answer(question, "deny", reason)
    end
  end)
  map("exclude", function(_, count)
    exclude(app, count or app.panel:tray_target())
  end)
  map("back", function(question)
    if question.questions then
      questions:advance(question, -1)
    end
  end)
end

--- The keys of a diff that is one of several.
---@param app zagent.App
---@param buffer integer
---@param number integer Of the file that it shows.
---@param show fun(number: integer)
function M.map_files(app, buffer, number, show)
  local keys = app.config.keys
  for name, step in pairs({ next_file = 1, previous_file = -1 }) do
    keymap.set(buffer, "n", keys[name], name, function()
      show(number + step)
    end)
  end
  keymap.set(buffer, "n", keys.exclude, "exclude", function()
    exclude(app, number)
    show(number)
  end)
end

return M
