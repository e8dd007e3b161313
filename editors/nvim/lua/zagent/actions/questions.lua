-- The subcommands that answer the waiting question.

local batch = require("zagent.questions.batch")
local task = require("zagent.task")

local DECISIONS = { [""] = "allow", turn = "allowTurn", session = "allowSession", always = "allowAlways" }

---@type zagent.Actions
local M = {}

function M.allow(app, args)
  local decision = DECISIONS[args.text] or error("Use :Zagent allow [turn|session|always].", 0)
  app.questions:answer(app.questions:first(), decision)
end

function M.deny(app, args)
  app.questions:answer(app.questions:first(), "deny", args.text)
end

function M.answer(app, args)
  local question = app.questions.waiting[1]
  if not (question and question.questions) then
    app.prompt:restore_draft(args.text)
    error("The agent has not asked you anything.", 0)
  end
  app.questions:reply_with(question, args.text)
end

--- Leaves a file of the waiting edits out, or takes it back in. It is given by its number or name, or picked.
function M.exclude(app, args)
  local question = app.questions:first()
  if not question.canExclude then
    error("This request has no files to leave out.", 0)
  end
  local files, reply = batch.files(question), app.questions:reply_to(question)
  local file
  if args.text == "" then
    file = task.select("Leave out, or take back in, which file?", files, function(candidate)
      return batch.label(candidate, reply)
    end)
  else
    file = vim.iter(files):find(function(candidate)
      return candidate.name == args.text
    end) or files[tonumber(args.text)] or error(("Name one of the files, or give 1 to %d."):format(#files), 0)
  end
  if file then
    reply.excluded[file.path] = not reply.excluded[file.path] or nil
    app.refresh_soon()
  end
end

return M
