-- What the subcommands of `:Zagent` do. Each runs as a task, and raises a message for the user if it cannot.

local context = require("zagent.editor.context")
local diff = require("zagent.diff")
local keys = require("zagent.chat.keys")
local log = require("zagent.log")
local paths = require("zagent.paths")
local task = require("zagent.task")
local text = require("zagent.text")

local api = vim.api

local MOST_SESSIONS = 200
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

---@type table<string, async fun(app: zagent.App, given: zagent.Arguments)>
local M = {}

--- The current buffer, or from the panel the file that the user came from.
---@param app zagent.App
---@param given zagent.Arguments
---@return integer
local function source(app, given)
  if app.panel:has_focus() and not given.first then
    return app.focus:file() or error("No file is open.", 0)
  end
  return api.nvim_get_current_buf()
end

---@param app zagent.App
---@param given zagent.Arguments
---@return string
local function diagnostics(app, given)
  return context.diagnostics(app:root(), not given.bang and source(app, given) or nil, given.first, given.last)
end

---@param prompt zagent.Entry
---@return string
local function prompt_label(prompt)
  return text.brief(prompt.text, 80)
end

--- The last turn that changed files, or with a bang the one that the user picks.
---@async
---@param app zagent.App
---@param given zagent.Arguments
---@return zagent.Entry?
local function changing_turn(app, given)
  app.session:ready()
  local prompts = log.prompts_with_changes(app.session:entries())
  if #prompts == 0 then
    error("No turn has changed a file.", 0)
  end
  if given.bang then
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
        return paths.name(app:root(), path)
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

function M.ask(app, given)
  if given.text == "" then
    (given.first and M.add or M.open)(app, given)
    return
  end
  local selection = given.first and context.buffer(app:root(), source(app, given), given.first, given.last)
  app:ask(table.concat({ given.text, selection }, "\n"), given.bang)
end

function M.send(app, given)
  app:submit(given.bang)
end

function M.add(app, given)
  if given.text == "" then
    app.prompt:add(context.buffer(app:root(), source(app, given), given.first, given.last))
  else
    local path = paths.absolute((given.text:gsub("\\ ", " ")))
    local mention = (vim.uv.fs_stat(path) or vim.fn.bufloaded(path) == 1) and context.file(app:root(), path)
    app.prompt:add(mention or error(("There is no file %s to add."):format(given.text), 0))
  end
  app:show(true)
end

function M.diagnostics(app, given)
  app.prompt:add(diagnostics(app, given))
  app:show(true)
end

function M.fix(app, given)
  app:ask(vim.trim("Fix these diagnostics. " .. given.text) .. "\n" .. diagnostics(app, given))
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

function M.allow(app, given)
  local decision = ({ [""] = "allow", session = "allowSession", always = "allowAlways" })[given.text]
  app.approvals:answer(app.approvals:first(), decision or error("Use :Zagent allow [session|always].", 0))
end

function M.deny(app, given)
  app.approvals:answer(app.approvals:first(), "deny", given.text)
end

--- The edit that waits for an answer, or else what a turn changed.
function M.diff(app, given)
  local request = app.approvals.waiting[1]
  if request and not given.bang then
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
  local prompt = changing_turn(app, given)
  local files = prompt and app.session:request("turn/changes", { turnId = prompt.turnId }).files or {}
  local file = #files <= 1 and files[1]
    or #files > 1
      and task.select("Which file?", files, function(each)
        return paths.name(app:root(), each.path)
      end)
  if file then
    diff.open(file.path, text.lines(file.before or ""), text.lines(file.after or ""), "q close ")
  end
end

function M.compact(app, given)
  app:show(false)
  app.session:request("session/compact", { instructions = given.text ~= "" and given.text or nil })
end

function M.context(app)
  app:ask("/context")
end

function M.undo(app, given)
  app.session:require_idle()
  local prompt = changing_turn(app, given)
  if prompt then
    report_reverted(app, app.session:request("turn/undo", { turnId = prompt.turnId }))
  end
end

function M.rewind(app, given)
  local session = app.session
  if given.text ~= "" and not SCOPES[given.text] then
    error("Use :Zagent rewind [both|conversation|files].", 0)
  end
  session:require_idle()
  session:ready()
  local prompts = log.prompts(log.in_force(session:entries()))
  if #prompts == 0 then
    error("There is no prompt to go back to.", 0)
  end
  local prompt = task.select("Go back to before which prompt?", prompts, prompt_label)
  if not prompt then
    return
  end
  local scope = given.text ---@type string?
  if scope == "" then
    local plan = session:request("session/rewind", { turnId = prompt.turnId, scope = "both", dryRun = true })
    local count = #plan.files + #plan.conflicts
    local title = ("Take back what? (changed files: %d)"):format(count)
    scope = count == 0 and "conversation"
      or task.select(title, { "both", "conversation", "files" }, function(each)
        return SCOPES[each]
      end)
  end
  if scope then
    local outcome = session:request("session/rewind", { turnId = prompt.turnId, scope = scope })
    session:catch_up()
    if scope ~= "files" then
      app.prompt:give_back(prompt.text)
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
---@param most integer
---@return { sessionId: string, title: string, updatedAt: string }[]
local function past_sessions(app, most)
  local sessions, cursor = {}, nil
  repeat
    local page = app.connection:request("session/list", { cursor = cursor })
    cursor = page.cursor
    for _, each in ipairs(page.sessions) do
      vim.list_extend(sessions, each.blank and {} or { each })
    end
  until not cursor or #sessions >= most
  return #sessions > 0 and sessions or error("This project has no past session.", 0)
end

function M.resume(app, given)
  local id = given.text ~= "" and given.text or past_sessions(app, 1)[1].sessionId
  app.session:switch("session/resume", { sessionId = id })
  app:show(true)
end

function M.sessions(app)
  app.session:require_idle()
  local picked = task.select("Resume which session?", past_sessions(app, MOST_SESSIONS), function(each)
    local current = each.sessionId == app.session.id and " (current)" or ""
    return ("%s  %s%s"):format(each.updatedAt:sub(1, 10), text.brief(each.title, 80), current)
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
    name = task.select(("Which %s?"):format(setting), choices[setting .. "s"], function(each)
      local about = setting == "mode" and MODES[each] and ": " .. MODES[each] or ""
      return each .. about .. (each == choices[setting] and " (current)" or "")
    end)
  end
  if name then
    app.session:request("session/configure", { [setting] = name })
  end
end

function M.model(app, given)
  choose(app, "model", given.text)
end

function M.mode(app, given)
  if given.text ~= "" and not MODES[given.text] then
    error("Use :Zagent mode [plan|default|acceptEdits|bypassPermissions].", 0)
  end
  choose(app, "mode", given.text)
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
