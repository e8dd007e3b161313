-- The subcommands that choose the chat, its model and its mode, and that stop the server.

local task = require("zagent.task")
local text = require("zagent.text")

local MAX_SESSIONS = 200
local MODES = {
  plan = "reads and plans, and changes nothing",
  default = "asks before edits and commands",
  acceptEdits = "edits freely, and asks before commands",
  bypassPermissions = "does not ask",
}
--- The key that steps through the modes never reaches the one that does not ask.
local NEXT_MODE = { default = "acceptEdits", acceptEdits = "plan" }

---@type zagent.Actions
local M = {}

--- After `:cd` to another project, this moves the server there.
function M.new(app)
  if app:root() ~= app.connection:wanted_root() then
    if app.session:is_running() or app.chats:is_any_busy() then
      error("A chat is still at work in the other project. Wait for it, or use :Zagent stop.", 0)
    end
    app.drafts:put_away()
    app.connection:stop()
    app.connection.root = nil
    app.review:forget_sessions()
  end
  -- Before the wait, so that what the user types next is text.
  app.panel:focus(true)
  app.chats:switch("session/new", {})
end

function M.fork(app)
  app.session:ready()
  app.chats:switch("session/fork", { sessionId = app.session.id })
  app.session.items:notice("This is a copy. The original is under :Zagent sessions.")
  app:show(true)
end

--- With no id, goes to a chat that needs attention if there is one, and else to the latest.
function M.resume(app, args)
  local id = args.text ~= "" and args.text or app.chats:most_urgent() or app.chats:list(1)[1].sessionId
  app.chats:switch("session/resume", { sessionId = id })
  app:show(true)
end

function M.sessions(app)
  local picked = task.select("Go to which chat?", app.chats:list(MAX_SESSIONS), function(chat)
    local notes = { chat.label }
    notes[#notes + 1] = chat.sessionId == app.session.id and "current" or nil
    notes[#notes + 1] = chat.sessionId ~= app.session.id and app.drafts:exists(chat.sessionId) and "draft" or nil
    local suffix = #notes > 0 and (" (%s)"):format(table.concat(notes, ", ")) or ""
    return ("%s  %s%s"):format(chat.updatedAt:sub(1, 10), text.truncate(chat.title, 60), suffix)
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
  if setting == "mode" and app.questions:has_exclusions() then
    error("A change of mode could allow the files that you left out. Answer the question first.", 0)
  end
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
    app.inline.model = setting == "model" and name or app.inline.model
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

return M
