-- The subcommands about past turns: what one changed, undo, redo and rewind.

local context = require("zagent.editor.context")
local paths = require("zagent.paths")
local preview = require("zagent.preview")
local task = require("zagent.task")
local text = require("zagent.text")

local NO_CHANGES = "No turn has changed a file."
local SCOPES =
  { both = "The conversation and the files", conversation = "The conversation only", files = "The files only" }

---@type zagent.Actions
local M = {}

--- Lets the user pick a turn by its prompt.
---@async
---@param app zagent.App
---@param title string
---@param with_changes boolean Offer only turns whose file changes can be undone.
---@return zagent.Item? prompt
local function pick_turn(app, title, with_changes)
  local prompts, can_undo = {}, {}
  for _, item in ipairs(app.session:all_items()) do
    if item.kind == "turnEnd" then
      can_undo[item.turnId] = item.canUndo
    elseif item.kind == "prompt" and not item.steering and (can_undo[item.turnId] or not with_changes) then
      table.insert(prompts, item)
    end
  end
  if #prompts == 0 then
    error(with_changes and NO_CHANGES or "There is no prompt to go back to.", 0)
  end
  return task.select(title, prompts, function(prompt)
    return text.truncate(prompt.text, 80)
  end)
end

--- The id of the last turn that changed files, or with a bang of the one that the user picks.
---@async
---@param app zagent.App
---@param args zagent.Arguments
---@return string?
local function changing_turn(app, args)
  if args.bang then
    return (pick_turn(app, "Which turn?", true) or {}).turnId
  end
  app.session:ready()
  return app.session.status.undoTurnId or error(NO_CHANGES, 0)
end

--- Asks before a revert that can be made only in part.
---@async
---@param app zagent.App
---@param plan { files: string[], conflicts: string[], prompt?: string } The result of a dry run.
---@return boolean
local function confirm_partial(app, plan)
  if #plan.files == 0 or #plan.conflicts == 0 then
    return true
  end
  local title = ("Later changes overlap in %s."):format(paths.display_all(app:root(), plan.conflicts))
  local turn = plan.prompt and (" of “%s”"):format(text.truncate(plan.prompt, 40)) or ""
  return task.confirm(title, ("Go on with the other files (%d)%s"):format(#plan.files, turn))
end

--- Shows the edits or the plan that wait for an answer, or else what a turn changed.
function M.diff(app, args)
  if app.questions.waiting[1] and not args.bang then
    return require("zagent.questions.preview").open(app, app.questions:first())
  end
  local turn_id = changing_turn(app, args)
  local files = turn_id and app.session:request("turn/changes", { turnId = turn_id }).files or {}
  local file = files[1]
  if #files > 1 then
    file = task.select("Which file?", files, function(candidate)
      return paths.display(app:root(), candidate.path)
    end)
  end
  if file then
    local title = paths.display(app:root(), file.path)
    preview.diff(file.path, text.lines(file.before or ""), text.lines(file.after or ""), title, " q close")
  end
end

--- Takes back the latest inline edit that still stands, if no turn of the chat has changed a file since.
---@async
---@param app zagent.App
---@return boolean found
local function undo_inline(app)
  for _, edit in ipairs(app.inline.landed) do
    local params = { sessionId = edit.sessionId, turnId = edit.turnId }
    local tick = vim.fn.getbufvar(edit.buffer, "changedtick")
    local outcome = edit.after_turn == app.session.status.undoTurnId and app.connection:try("turn/undo", params)
    local name = ("the inline edit “%s”"):format(text.truncate(edit.instruction, 40))
    -- The undo of an edit that was rejected succeeds, and changes nothing.
    local is_unchanged = vim.fn.bufloaded(edit.buffer) == 1 and vim.fn.getbufvar(edit.buffer, "changedtick") == tick
    if outcome and #outcome.files > 0 and not is_unchanged then
      table.insert(app.review.redo_sessions, { edit.sessionId })
      task.announce(("Took back %s."):format(name))
      return true
    elseif outcome and #outcome.conflicts > 0 then
      error(("Later changes overlap %s. :Zagent! undo picks a turn of the chat."):format(name), 0)
    end
  end
  return false
end

function M.undo(app, args)
  if not args.bang and undo_inline(app) then
    return
  end
  app.session:require_idle()
  local turn_id = changing_turn(app, args)
  if turn_id and confirm_partial(app, app.session:request("turn/undo", { turnId = turn_id, dryRun = true })) then
    app.session:request("turn/undo", { turnId = turn_id })
    table.insert(app.review.redo_sessions, { app.session.id })
    app:show(false)
  end
end

---@async
---@param app zagent.App
---@param session_id string
local function redo_in(app, session_id)
  -- A chat that was left with no hunks has closed.
  if session_id ~= app.session.id and not app.review.sources.inline[session_id] then
    app.connection:request("session/resume", { sessionId = session_id })
  end
  if confirm_partial(app, app.connection:request("turn/redo", { sessionId = session_id, dryRun = true })) then
    local outcome = app.connection:request("turn/redo", { sessionId = session_id })
    if #outcome.files == 0 then
      local names = paths.display_all(app:root(), outcome.conflicts)
      error(("Nothing was redone: later changes overlap in %s."):format(names), 0)
    end
    task.announce(("Redid the changes to %s."):format(paths.display_all(app:root(), outcome.files)))
  end
end

--- The last revert is redone in the sessions that it was made in, which need not be this chat.
function M.redo(app)
  app.review.exclusively(function()
    app.session:ready()
    for _, session_id in ipairs(table.remove(app.review.redo_sessions) or { app.session.id }) do
      redo_in(app, session_id)
    end
  end)
end

function M.rewind(app, args)
  local session = app.session
  if args.text ~= "" and not SCOPES[args.text] then
    error("Use :Zagent rewind [both|conversation|files].", 0)
  end
  session:require_idle()
  local prompt = pick_turn(app, "Go back to before which prompt?", false)
  if not prompt then
    return
  end
  local plan = session:request("session/rewind", { turnId = prompt.turnId, scope = "both", dryRun = true })
  local count, scope = #plan.files + #plan.conflicts, args.text ---@type integer, string?
  if scope == "" and count == 0 then
    scope = "conversation"
  elseif scope == "" then
    local title = ("Take back what? (changed files: %d)"):format(count)
    scope = task.select(title, { "both", "conversation", "files" }, function(name)
      return SCOPES[name]
    end)
  end
  if scope and (scope == "conversation" or confirm_partial(app, plan)) then
    session:request("session/rewind", { turnId = prompt.turnId, scope = scope })
    if scope ~= "files" then
      app.prompt:restore_draft(context.prompt(session, prompt))
    end
    if scope ~= "conversation" then
      table.insert(app.review.redo_sessions, { session.id })
    end
    app:show(false)
  end
end

return M
