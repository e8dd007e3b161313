-- The transcript's unanswered questions, oldest first, and the answers to them. Nothing is allowed by default.

---@alias zagent.Decision "allow"|"allowSession"|"allowAlways"|"deny"

---@class zagent.Question: zagent.Item
---@field questionKind string
---@field title string
---@field risk "low"|"medium"|"high"
---@field options { id: string, label: string, decision: zagent.Decision }[]
---@field subject? { text: string, language: string }
---@field rules? string[]

---@class zagent.Approvals
---@field waiting zagent.Question[]
---@field previews table<string, zagent.Preview> The diff or plan that is open for a question, by its id.
---@field package answered table<string, true> Those whose answer is on its way.
---@field package first_since integer
---@field package app zagent.App
local Approvals = {}
Approvals.__index = Approvals

---@param app zagent.App
---@return zagent.Approvals
function Approvals.new(app)
  return setmetatable({ waiting = {}, previews = {}, answered = {}, first_since = 0, app = app }, Approvals)
end

---@param question zagent.Question
---@param decision zagent.Decision
---@return { id: string, label: string }?
function Approvals.option(question, decision)
  return vim.iter(question.options):find(function(option)
    return option.decision == decision
  end)
end

--- Reads the questions from the transcript, and closes the previews of those that are gone.
---@return boolean is_new Another question has come to the front.
function Approvals:update()
  local session, previous, is_waiting = self.app.session, self.waiting[1], {}
  self.waiting = {}
  for _, item in ipairs(session.is_open and session.items.list or {}) do
    if item.kind == "question" and not item.outcome and not self.answered[item.id] then
      table.insert(self.waiting, item)
      is_waiting[item.id] = true
    end
  end
  for id, preview in pairs(self.previews) do
    if not is_waiting[id] then
      local unsent = not self.answered[id] and preview.edited()
      self.previews[id] = nil
      preview.close()
      if unsent then
        self.app.prompt:restore_draft(unsent)
      end
    end
  end
  local is_new = self.waiting[1] ~= nil and self.waiting[1].id ~= (previous and previous.id)
  self.first_since = is_new and vim.uv.now() or self.first_since
  return is_new
end

---@return zagent.Question
function Approvals:first()
  return self.waiting[1] or error("No request is waiting.", 0)
end

---@return integer milliseconds
function Approvals:shown_for()
  return vim.uv.now() - self.first_since
end

--- A plan that the user has edited goes with the answer. Words that cannot be delivered go to the draft.
---@async
---@param question zagent.Question
---@param decision zagent.Decision
---@param feedback? string
function Approvals:answer(question, decision, feedback)
  local app, preview = self.app, self.previews[question.id]
  local option = Approvals.option(question, decision) or error("This request can only be allowed once.", 0)
  local plan = preview and preview.edited()
  if plan then
    feedback = ("%s\nI edited the plan. This version replaces yours:\n\n%s"):format(feedback or "", plan)
  end
  feedback = feedback and feedback:find("%S") and vim.trim(feedback) or nil
  self.answered[question.id] = true
  app:on_session_changed()
  -- The server continues as soon as it has the answer, so it needs the buffers' text first.
  app.focus:report()
  local params = { questionId = question.id, optionId = option.id, feedback = feedback }
  local ok, failure = pcall(app.session.request, app.session, "question/answer", params)
  if feedback and not (ok and question.takesFeedback) then
    app.prompt:restore_draft(feedback)
  end
  if not ok then
    self.answered[question.id] = nil
    app:on_session_changed()
    error(failure, 0)
  end
end

return Approvals
