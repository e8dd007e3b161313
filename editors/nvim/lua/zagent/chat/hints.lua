-- Names the keys that matter now, most important first, for a window bar.

local Panel = require("zagent.chat.panel")
local Questions = require("zagent.questions")

local M = {}

---@alias zagent.Hint { [1]: string|false|nil, [2]: string } A key, if there is one, and what it does.

---@param keys table<string, string|false>
---@param question zagent.Question
---@param view_hints zagent.Hint[]
---@return zagent.Hint[]
local function decisions(keys, question, view_hints)
  local is_plan = question.questionKind == "plan"
  local function offered(decision, name)
    return Questions.option(question, decision) and keys[name]
  end
  local hints = {
    { offered("allow", "allow"), is_plan and "approve" or "allow" },
    { keys.deny, is_plan and "keep planning" or "deny" },
    { question.takesFeedback and keys.deny_with_reason, "why" },
  }
  return vim.list_extend(vim.list_extend(hints, view_hints), {
    { offered("allowTurn", "allow_turn"), "all edits this turn" },
    { offered("allowSession", "allow_session"), "session" },
    { offered("allowAlways", "allow_always"), is_plan and "approve and accept edits" or "always" },
  })
end

--- For a question's diff or plan.
---@param keys table<string, string|false>
---@param question zagent.Question
---@param file_count integer
---@return zagent.Hint[]
function M.in_preview(keys, question, file_count)
  local hints = decisions(keys, question, {
    { file_count > 1 and keys.next_file, "next file" },
    { question.canExclude and keys.exclude, "leave out" },
  })
  return vim.list_extend(hints, { { file_count == 0 and "·", "Your edits go with your answer" } })
end

---@param keys table<string, string|false>
---@param question zagent.Question
---@param reply zagent.Reply
---@return zagent.Hint[]
function M.for_question(keys, question, reply)
  local choice = question.questions and question.questions[reply.step]
  if not choice then
    return decisions(keys, question, {
      { (question.diffs or question.questionKind == "plan") and keys.diff, question.diffs and "diff" or "edit" },
      { question.canExclude and keys.exclude and "2" .. keys.exclude, "leave out file 2" },
    })
  end
  local has_options = #(choice.options or {}) > 0
  return {
    { has_options and keys.allow and "1" .. keys.allow, choice.multiSelect and "toggle 1" or "choose 1" },
    {
      (choice.multiSelect or #question.questions > 1) and keys.allow,
      reply.step < #reply.answers and "next" or "done",
    },
    { reply.step > 1 and keys.back, "back" },
    { keys.deny, "skip" },
  }
end

---@param keys table<string, string|false>
---@param running boolean
---@param can_retry boolean?
---@return zagent.Hint[]
function M.for_prompt(keys, running, can_retry)
  return {
    { can_retry and (keys.retry or ":Zagent"), "retry" },
    { keys.send, running and "steer" or "send" },
    { running and keys.cancel, "cancel" },
    { keys.sessions, "chats" },
    { keys.new, "new" },
    { keys.help, "help" },
  }
end

---@param hints zagent.Hint[]
---@param width integer
---@return string bar
---@return string[] rest The hints that do not fit in `width`, as lines of plain text that do.
function M.bar(hints, width)
  local bar, rest, room = "", {}, width
  for _, hint in ipairs(hints) do
    if hint[1] then
      local plain = hint[1] .. " " .. hint[2]
      room = room - vim.fn.strdisplaywidth(plain) - 2
      if room >= 0 then
        bar = bar .. Panel.label("  " .. hint[1], "ZagentKey") .. Panel.label(" " .. hint[2], "ZagentBar")
      elseif rest[1] and vim.fn.strdisplaywidth(rest[#rest] .. "  " .. plain) <= width - 2 then
        rest[#rest] = rest[#rest] .. "  " .. plain
      else
        table.insert(rest, plain)
      end
    end
  end
  return bar, rest
end

return M
