-- The subcommands that show the panel, write and send prompts, and control the running turn.

local context = require("zagent.editor.context")
local jump = require("zagent.chat.jump")
local paths = require("zagent.paths")
local task = require("zagent.task")
local text = require("zagent.text")

local api = vim.api

---@type zagent.Actions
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
  app:ask(message, { interrupt = args.bang, is_typed = not args.first })
end

function M.send(app, args)
  app:submit(args.bang)
end

function M.add(app, args)
  if args.text == "" then
    return app:attach(source_buffer(app, args), args.first, args.last)
  end
  local path = paths.absolute((args.text:gsub("\\ ", " ")))
  local mention = (vim.uv.fs_stat(path) or vim.fn.bufloaded(path) == 1) and context.file(app.session, path)
  app.prompt:add(mention or error(("There is no file %s to add."):format(args.text), 0))
  app:show(true)
end

function M.diagnostics(app, args)
  app.prompt:add(diagnostics(app, args))
  app:show(true)
end

function M.fix(app, args)
  app:ask(vim.trim("Fix these diagnostics. " .. args.text) .. "\n" .. diagnostics(app, args))
end

function M.edit(app, args)
  app.inline:ask(api.nvim_get_current_buf(), args.first, args.last, args.text)
end

--- Stops the inline edits that run in this buffer, and else the turn.
function M.cancel(app)
  if not app.inline:dismiss(api.nvim_get_current_buf()) and (app.session.is_open or app.session.held) then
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

--- Lets the user pick a background task to stop.
function M.tasks(app)
  local session_id, running = app.session.id, app.session.status.tasks or {}
  if #running == 0 then
    error("Nothing runs in the background of this chat.", 0)
  end
  local picked = task.select("Stop which task?", running, function(candidate)
    return text.truncate(candidate.description, 80)
  end)
  if picked and not app.connection:request("task/stop", { sessionId = session_id, taskId = picked.taskId }).stopped then
    error("It had already ended.", 0)
  end
end

--- Lists what `/review` found in the quickfix window.
function M.findings()
  local findings = vim.tbl_filter(function(diagnostic)
    return diagnostic.source == "zagent" and diagnostic.code == "review"
  end, vim.diagnostic.get())
  if #findings == 0 then
    error("There are no findings. Send /review to get some.", 0)
  end
  jump.to_file_window()
  vim.fn.setqflist({}, " ", { title = "zagent findings", items = vim.diagnostic.toqflist(findings) })
  vim.cmd("belowright copen " .. math.min(#findings, 8))
  vim.cmd("silent cfirst")
end

function M.compact(app, args)
  app:show(false)
  app.session:request("session/compact", { instructions = args.text ~= "" and args.text or nil })
end

function M.context(app)
  app:ask("/context")
end

return M
