-- The subcommands of `:Zagent`. Each runs in a coroutine, and an error that it raises is shown to the user.

local context = require("zagent.editor.context")
local diff = require("zagent.diff")
local keys = require("zagent.chat.keys")
local log = require("zagent.log")
local paths = require("zagent.paths")
local task = require("zagent.task")
local text = require("zagent.text")

local api = vim.api

local MAX_SESSIONS = 200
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

---@param prompt zagent.Entry
---@return string
local function prompt_label(prompt)
  return text.truncate(prompt.text, 80)
end

--- The last turn that changed files, or with a bang the one that the user picks.
---@async
---@param app zagent.App
---@param args zagent.Arguments
---@return zagent.Entry?
local function changing_turn(app, args)
  app.session:ready()
  local prompts = log.prompts_with_changes(app.session:entries())
  if #prompts == 0 then
    error("No turn has changed a file.", 0)
  end
  if args.bang then
    return task.select("Which turn?", prompts, prompt_label)
  end
  return prompts[1]
end

---@param app zagent.App
---@param outcome { files: string[], conflicts: string[] }
local function report_reverted(app, outcome)
  local function names(files)
    return vim
      .iter(files)
      :map(function(path)
        return paths.display(app:root(), path)
      end)
      :join(", ")
  end
  if #outcome.files > 0 then
    app.session.transcript:notice(("Took back the changes to %s."):format(names(outcome.files)))
  end
  if #outcome.conflicts > 0 then
    local message = ("Left %s alone: later changes overlap."):format(names(outcome.conflicts))
    app.session.transcript:notice(message, "ZagentWarning")
  end
  app:show(false)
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
  local selection = args.first and context.buffer(app:root(), source_buffer(app, args), args.first, args.last)
  app:ask(table.concat({ args.text, selection }, "\n"), args.bang)
end

function M.send(app, args)
  app:submit(args.bang)
end

function M.add(app, args)
  if args.text == "" then
    app.prompt:add(context.buffer(app:root(), source_buffer(app, args), args.first, args.last))
  else
    local path = paths.absolute((args.text:gsub("\\ ", " ")))
    local mention = (vim.uv.fs_stat(path) or vim.fn.bufloaded(path) == 1) and context.file(app:root(), path)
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
  app.session:cancel()
end

function M.withdraw(app)
  local input = app.session.queued[#app.session.queued] or error("Nothing is queued.", 0)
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

--- The edit that waits for an answer, or else what a turn changed.
function M.diff(app, args)
  local request = app.approvals.waiting[1]
  if request and not args.bang then
    local name = request.input.file_path
    if not (request.diff and request.diff:find("\n@@") and type(name) == "string") then
      error("This request is not an edit to one file. The question shows all of it.", 0)
    end
    local path = paths.absolute(name, app:root())
    local before, after = diff.sides(request.diff, diff.current_lines(path))
    app:close_preview(request)
    local hints = keys.hints(vim.tbl_extend("force", app.config.keys, { diff = false }), request, true)
    app.previews[request.requestId] = diff.open(path, before, after, hints)
    for _, buffer in ipairs(app.previews[request.requestId].buffers) do
      keys.map_answers(app, buffer)
    end
    return
  end
  local prompt = changing_turn(app, args)
  local files = prompt and app.session:request("turn/changes", { turnId = prompt.turnId }).files or {}
  local file = #files <= 1 and files[1]
    or #files > 1
      and task.select("Which file?", files, function(changed)
        return paths.display(app:root(), changed.path)
      end)
  if file then
    diff.open(file.path, text.lines(file.before or ""), text.lines(file.after or ""), "q close ")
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
  local prompt = changing_turn(app, args)
  if prompt then
    report_reverted(app, app.session:request("turn/undo", { turnId = prompt.turnId }))
  end
end

function M.rewind(app, args)
  local session = app.session
  if args.text ~= "" and not SCOPES[args.text] then
    error("Use :Zagent rewind [both|conversation|files].", 0)
  end
  session:require_idle()
  session:ready()
  local prompts = log.prompts(log.active_branch(session:entries()))
  if #prompts == 0 then
    error("There is no prompt to go back to.", 0)
  end
  local prompt = task.select("Go back to before which prompt?", prompts, prompt_label)
  if not prompt then
    return
  end
  local scope = args.text ---@type string?
  if scope == "" then
    local plan = session:request("session/rewind", { turnId = prompt.turnId, scope = "both", dryRun = true })
    local count = #plan.files + #plan.conflicts
    local title = ("Take back what? (changed files: %d)"):format(count)
    scope = count == 0 and "conversation"
      or task.select(title, { "both", "conversation", "files" }, function(name)
        return SCOPES[name]
      end)
  end
  if scope then
    local outcome = session:request("session/rewind", { turnId = prompt.turnId, scope = scope })
    session:catch_up()
    if scope ~= "files" then
      app.prompt:restore_draft(prompt.text)
    end
    report_reverted(app, outcome)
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
  app.session.transcript:notice("This is a copy. The original is under :Zagent sessions.")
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
  choose(app, "mode", NEXT_MODE[app.session.mode] or "default")
end

function M.restart(app)
  app.connection:stop()
  app:show(false)
end

function M.stop(app)
  app.connection:stop()
end

return M
