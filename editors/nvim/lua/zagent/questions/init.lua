-- The chat's unanswered questions, oldest first, and the answers to them. Nothing is allowed by default, and what the
-- user has put into an answer that is never delivered goes to the draft.

local choices = require("zagent.questions.choices")

--- A key pressed twice must not answer the next question unseen.
local ANSWER_DELAY_MS = 300

---@alias zagent.Decision "allow"|"allowTurn"|"allowSession"|"allowAlways"|"deny"

---@class zagent.Question: zagent.Item
---@field questionKind string
---@field title string
---@field risk "low"|"medium"|"high"
---@field options { id: string, label: string, decision: zagent.Decision }[]
---@field subject? { text: string, language: string }
---@field rules? string[]
---@field canExclude? boolean
---@field questions? zagent.Choice[] The model's own.

---@class zagent.Reply An answer in the making. It outlasts a visit to another chat.
---@field question zagent.Question
---@field session_id string
---@field excluded table<string, true> The paths that are left out.
---@field answers zagent.ChoiceAnswer[]
---@field step integer Which of the model's questions is shown.
---@field plan? string The user's version, as of the last time that its buffer closed.
---@field preview? zagent.Preview
---@field delivery? "sending"|"taken"

---@class zagent.Questions
---@field waiting zagent.Question[]
---@field package replies table<string, zagent.Reply> By the id of their question.
---@field package shown_at integer
---@field package app zagent.App
local Questions = {}
Questions.__index = Questions

---@param app zagent.App
---@return zagent.Questions
function Questions.new(app)
  return setmetatable({ waiting = {}, replies = {}, shown_at = 0, app = app }, Questions)
end

---@param question zagent.Question
---@param decision zagent.Decision
---@return { id: string, label: string }?
function Questions.option(question, decision)
  return vim.iter(question.options):find(function(option)
    return option.decision == decision
  end)
end

---@param reply zagent.Reply
function Questions.close_preview(reply)
  local preview = reply.preview
  if preview then
    reply.plan, reply.preview = preview.edited(), nil
    preview.close()
  end
end

---@param question zagent.Question
---@return zagent.Reply
function Questions:reply_to(question)
  self.replies[question.id] = self.replies[question.id]
    or {
      question = question,
      session_id = self.app.session.id,
      excluded = {},
      step = 1,
      answers = vim.tbl_map(function()
        return { selected = {} }
      end, question.questions or {}),
    }
  return self.replies[question.id]
end

---@package
---@param reply zagent.Reply
function Questions:abandon(reply)
  self.replies[reply.question.id] = nil
  local lines = choices.describe(reply.question.questions or {}, reply.answers)
  lines[#lines + 1] = reply.plan
  self.app.drafts:restore(table.concat(lines, "\n"), reply.session_id)
end

--- Neovim is about to exit.
function Questions:abandon_all()
  for _, reply in pairs(self.replies) do
    if not reply.delivery then
      Questions.close_preview(reply)
      self:abandon(reply)
    end
  end
end

--- Reads the questions from the transcript, and tidies up after those that are gone.
---@return boolean is_new Another question has come to the front.
function Questions:update()
  local session, previous, is_waiting = self.app.session, self.waiting[1], {}
  self.waiting = {}
  for _, item in ipairs(session.is_open and session.items.list or {}) do
    if item.kind == "question" and not item.outcome and not (self.replies[item.id] or {}).delivery then
      table.insert(self.waiting, item)
      is_waiting[item.id] = true
    end
  end
  for id, reply in pairs(self.replies) do
    if not is_waiting[id] then
      Questions.close_preview(reply)
      if reply.delivery == "taken" and not session.items.by_id[id] then
        self.replies[id] = nil
      elseif not reply.delivery and not self.app.chats:waits_elsewhere(reply.session_id) then
        self:abandon(reply)
      end
    end
  end
  local is_new = self.waiting[1] ~= nil and self.waiting[1].id ~= (previous and previous.id)
  self.shown_at = is_new and vim.uv.now() or self.shown_at
  return is_new
end

---@return zagent.Question
function Questions:first()
  return self.waiting[1] or error("No request is waiting.", 0)
end

--- Whether the first question has been up for long enough that a key can be meant for it.
---@return boolean
function Questions:is_seen()
  return vim.uv.now() - self.shown_at >= ANSWER_DELAY_MS
end

---@return boolean
function Questions:has_exclusions()
  return vim.iter(self.waiting):any(function(question)
    return next(self:reply_to(question).excluded) ~= nil
  end)
end

---@async
---@param question zagent.Question
---@param decision zagent.Decision
---@param feedback? string
function Questions:answer(question, decision, feedback)
  local option = Questions.option(question, decision) or error("This request does not offer that.", 0)
  local app, reply = self.app, self:reply_to(question)
  feedback = feedback and feedback:find("%S") and vim.trim(feedback) or nil
  Questions.close_preview(reply)
  reply.delivery = "sending"
  app:on_session_changed()
  -- The server continues as soon as it has the answer, so it needs the buffers' text first.
  app.focus:report()
  local ok, failure = pcall(app.connection.request, app.connection, "question/answer", {
    sessionId = reply.session_id,
    questionId = question.id,
    optionId = option.id,
    feedback = feedback,
    exclude = decision ~= "deny" and next(reply.excluded) and vim.tbl_keys(reply.excluded) or nil,
    answers = question.questions and reply.answers,
    plan = reply.plan,
  })
  if feedback and not (ok and question.takesFeedback) then
    app.drafts:restore(feedback, reply.session_id)
  end
  reply.delivery = ok and "taken" or nil
  if not ok then
    app:on_session_changed()
    error(failure, 0)
  end
end

--- Shows another of the model's questions. After the last, sends the answers.
---@async
---@param question zagent.Question
---@param step 1|-1
function Questions:advance(question, step)
  local reply = self:reply_to(question)
  if reply.step + step <= #question.questions then
    reply.step = math.max(reply.step + step, 1)
    self.app.refresh_soon()
  elseif #choices.describe(question.questions, reply.answers) == 0 then
    error("Nothing is answered yet. Choose an option, type an answer, or deny to skip.", 0)
  else
    self:answer(question, "allow")
  end
end

--- Answers the model's question that is shown with typed text.
---@async
---@param question zagent.Question
---@param typed string
function Questions:reply_with(question, typed)
  local reply = self:reply_to(question)
  choices.take_text(question.questions[reply.step], reply.answers[reply.step], typed)
  self:advance(question, 1)
end

--- Selects an option of the model's question that is shown.
---@async
---@param question zagent.Question
---@param number integer
function Questions:select(question, number)
  local reply = self:reply_to(question)
  local choice = question.questions[reply.step]
  choices.select(choice, reply.answers[reply.step], number)
  if choice.multiSelect then
    self.app.refresh_soon()
  else
    self:advance(question, 1)
  end
end

return Questions
