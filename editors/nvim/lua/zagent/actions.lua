-- The subcommands of `:Zagent`. Each runs in a coroutine, and an error that it raises is shown to the user.

local context = require("zagent.editor.context")
local diff = require("zagent.diff")
local keys = require("zagent.chat.keys")
local paths = require("zagent.paths")
local preview = require("zagent.preview")
local task = require("zagent.task")
local text = require("zagent.text")

local api = vim.api

local MAX_SESSIONS = 200
local NO_CHANGES = "No turn has changed a file."
local SCOPES =
  { both = "The conversation and the files", conversation = "The conversation only", files = "The files only" }
local MODES = {
  plan = "reads and plans, and changes nothing",
  default = "asks before edits and commands",
  acceptEdits = "edits freely, and asks before commands",
  bypassPermissions = "does not ask",
}
--- The key that steps through the modes never reaches the one that does not ask.
local NEXT_MODE = { default = "acceptEdits", acceptEdits = "plan" }

---@class zagent.Arguments
---@field text string What follows the subcommand.
---@field bang? boolean
---@field first? integer The range, if one was given.
---@field last? integer

---@type table<string, async fun(app: zagent.App, args: zagent.Arguments)>
local M = {}

--- The current buffer, or from the panel the file that the user came from.
---@param app zagent.App
---@param args zagent.Arguments
---@return integer
local function source_buffer(app, args)
  if app.panel:has_focus() and not args.first then
    return app.focus:file() or error("No file is open.", 0)
  end
  return api.nvim_get_current_buf()
end

---@param app zagent.App
---@param args zagent.Arguments
---@return string
local function diagnostics(app, args)
  return context.diagnostics(app:root(), not args.bang and source_buffer(app, args) or nil, args.first, args.last)
end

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

---@async
---@generic File: { path: string }
---@param app zagent.App
---@param files File[]
---@return File?
local function pick_file(app, files)
  if #files <= 1 then
    return files[1]
  end
  return task.select("Which file?", files, function(file)
    return paths.display(app:root(), file.path)
  end)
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

function M.open(app)
  app:show(true)
end

function M.close(app)
  app.panel:close()
end

function M.toggle(app)
  if app.panel:is_visible() then
    app.panel:close()
  else
    app:show(true)
  end
end

function M.ask(app, args)
  if args.text == "" then
    local action = args.first and M.add or M.open
    return action(app, args)
  end
  local message = args.text
  if args.first then
    local ok, selection = pcall(context.buffer, app.session, source_buffer(app, args), args.first, args.last)
    if not ok then
      app.prompt:restore_draft(message)
      error(selection, 0)
    end
    message = message .. "\n" .. selection
  end
  app:ask(message, args.bang)
end

function M.send(app, args)
  app:submit(args.bang)
end

function M.add(app, args)
  if args.text == "" then
    app.prompt:add(context.buffer(app.session, source_buffer(app, args), args.first, args.last))
  else
    local path = paths.absolute((args.text:gsub("\\ ", " ")))
    local mention = (vim.uv.fs_stat(path) or vim.fn.bufloaded(path) == 1) and context.file(app.session, path)
    app.prompt:add(mention or error(("There is no file %s to add."):format(args.text), 0))
  end
  app:show(true)
end

function M.diagnostics(app, args)
  app.prompt:add(diagnostics(app, args))
  app:show(true)
end

function M.fix(app, args)
  app:ask(vim.trim("Fix these diagnostics. " .. args.text) .. "\n" .. diagnostics(app, args))
end

function M.cancel(app)
  if app.session.is_open or app.session.held then
    app.session:request("turn/cancel")
  end
end

function M.retry(app)
  app.session:request("turn/retry")
  app:show(false)
end

function M.withdraw(app)
  local queued = app.session.status.queued or {}
  local input = queued[#queued] or error("Nothing is queued.", 0)
  if not app.session:request("turn/withdraw", { pendingInputId = input.pendingInputId }).withdrawn then
    error("The agent has read it already.", 0)
  end
end

function M.allow(app, args)
  local decision = ({ [""] = "allow", session = "allowSession", always = "allowAlways" })[args.text]
  app.approvals:answer(app.approvals:first(), decision or error("Use :Zagent allow [session|always].", 0))
end

function M.deny(app, args)
  app.approvals:answer(app.approvals:first(), "deny", args.text)
end

--- Opens the waiting question's plan or diff, where the keys that answer it work too.
---@async
---@param app zagent.App
---@param question zagent.Question
local function preview_question(app, question)
  local file = question.diffs and pick_file(app, question.diffs)
  if question.diffs and not (file and app.session.items.by_id[question.id]) then
    return
  elseif question.questionKind ~= "plan" and not (file and file.unified:find("\n@@")) then
    error("This request is not an edit to a file. The question shows all of it.", 0)
  end
  -- A panel that is about to open must not do so in the new tab page.
  app:refresh()
  local hints = keys.hints(vim.tbl_extend("force", app.config.keys, { diff = false }), question, true)
  local shown = app.approvals.previews[question.id]
  local edited = shown and shown.edited()
  if shown then
    shown.close()
  end
  if file then
    local before, after = diff.sides(file.unified, diff.current_lines(file.path))
    shown = preview.diff(file.path, before, after, hints)
  else
    shown = preview.plan(question.subject.text, edited, hints)
  end
  app.approvals.previews[question.id] = shown
  for _, buffer in ipairs(shown.buffers) do
    keys.map_answers(app, buffer)
  end
end

--- Shows the edit or plan that waits for an answer, or else what a turn changed.
function M.diff(app, args)
  if app.approvals.waiting[1] and not args.bang then
    return preview_question(app, app.approvals:first())
  end
  local turn_id = changing_turn(app, args)
  local file = turn_id and pick_file(app, app.session:request("turn/changes", { turnId = turn_id }).files)
  if file then
    preview.diff(file.path, text.lines(file.before or ""), text.lines(file.after or ""), "q close ")
  end
end

function M.compact(app, args)
  app:show(false)
  app.session:request("session/compact", { instructions = args.text ~= "" and args.text or nil })
end

function M.context(app)
  app:ask("/context")
end

function M.undo(app, args)
  app.session:require_idle()
  local turn_id = changing_turn(app, args)
  if turn_id and confirm_partial(app, app.session:request("turn/undo", { turnId = turn_id, dryRun = true })) then
    app.session:request("turn/undo", { turnId = turn_id })
    app:show(false)
  end
end

function M.redo(app)
  if confirm_partial(app, app.session:request("turn/redo", { dryRun = true })) then
    local outcome = app.session:request("turn/redo")
    if #outcome.files > 0 then
      task.notify(("Redid the changes to %s."):format(paths.display_all(app:root(), outcome.files)))
    else
      error(
        ("Nothing was redone: later changes overlap in %s."):format(paths.display_all(app:root(), outcome.conflicts)),
        0
      )
    end
  end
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
      app.prompt:restore_draft(prompt.text)
    end
    app:show(false)
  end
end

--- After `:cd` to another project, this moves the server there.
function M.new(app)
  app.session:require_idle()
  if app:root() ~= app.connection:wanted_root() then
    app.connection:stop()
    app.connection.root = nil
  end
  app.session:switch("session/new", {})
  app:show(true)
end

function M.fork(app)
  app.session:ready()
  app.session:switch("session/fork", { sessionId = app.session.id })
  app.session.items:notice("This is a copy. The original is under :Zagent sessions.")
  app:show(true)
end

---@async
---@param app zagent.App
---@param limit integer
---@return { sessionId: string, title: string, updatedAt: string }[]
local function past_sessions(app, limit)
  local sessions, cursor = {}, nil
  repeat
    local page = app.connection:request("session/list", { cursor = cursor })
    cursor = page.cursor
    for _, session in ipairs(page.sessions) do
      if not session.blank then
        table.insert(sessions, session)
      end
    end
  until not cursor or #sessions >= limit
  return #sessions > 0 and sessions or error("This project has no past session.", 0)
end

function M.resume(app, args)
  local id = args.text ~= "" and args.text or past_sessions(app, 1)[1].sessionId
  app.session:switch("session/resume", { sessionId = id })
  app:show(true)
end

function M.sessions(app)
  app.session:require_idle()
  local picked = task.select("Resume which session?", past_sessions(app, MAX_SESSIONS), function(session)
    local current = session.sessionId == app.session.id and " (current)" or ""
    return ("%s  %s%s"):format(session.updatedAt:sub(1, 10), text.truncate(session.title, 80), current)
  end)
  if picked then
    M.resume(app, { text = picked.sessionId })
  end
end

---@async
---@param app zagent.App
---@param setting "model"|"mode"
---@param name string? Empty to pick one.
local function choose(app, setting, name)
  if name == "" then
    local choices = app.session:request("session/configure")
    if #choices[setting .. "s"] == 0 then
      error("No model is on offer. Name one with :Zagent model NAME, or see :checkhealth zagent.", 0)
    end
    name = task.select(("Which %s?"):format(setting), choices[setting .. "s"], function(choice)
      local about = setting == "mode" and MODES[choice] and ": " .. MODES[choice] or ""
      return choice .. about .. (choice == choices[setting] and " (current)" or "")
    end)
  end
  if name then
    app.session:request("session/configure", { [setting] = name })
  end
end

function M.model(app, args)
  choose(app, "model", args.text)
end

function M.mode(app, args)
  if args.text ~= "" and not MODES[args.text] then
    error("Use :Zagent mode [plan|default|acceptEdits|bypassPermissions].", 0)
  end
  choose(app, "mode", args.text)
end

function M.next_mode(app)
  app.session:ready()
  choose(app, "mode", NEXT_MODE[app.session.status.mode] or "default")
end

function M.restart(app)
  app.connection:stop()
  app:show(false)
end

function M.stop(app)
  app.connection:stop()
end

return vim.tbl_extend("error", M, require("zagent.review.actions"))
