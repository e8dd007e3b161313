-- The keys of the plugin's own buffers, and the hints that name them.

local Approvals = require("zagent.approvals")
local Items = require("zagent.items")
local Panel = require("zagent.chat.panel")
local jump = require("zagent.chat.jump")
local task = require("zagent.task")

local M = {}

--- A key pressed twice must not answer the next question unseen.
local ANSWER_DELAY_MS = 300
local DECISIONS = { allow = "allow", allow_session = "allowSession", allow_always = "allowAlways", deny = "deny" }

---@param buffer integer
---@param modes string|string[]
---@param key string|false
---@param name string
---@param action async fun()
local function map(buffer, modes, key, name, action)
  if key then
    vim.keymap.set(modes, key, function()
      task.run(action)
    end, { buffer = buffer, nowait = true, desc = "zagent: " .. name:gsub("_", " ") })
  end
end

--- Maps the keys that answer a question, in Normal mode only, so that nothing typed as text can answer one.
---@param app zagent.App
---@param buffer integer
function M.map_answers(app, buffer)
  local keys, approvals = app.config.keys, app.approvals
  for name, decision in pairs(DECISIONS) do
    map(buffer, "n", keys[name], name, function()
      local question = approvals:first()
      if approvals:shown_for() >= ANSWER_DELAY_MS then
        approvals:answer(question, decision)
      end
    end)
  end
  map(buffer, "n", keys.deny_with_reason, "deny with a reason", function()
    local question = approvals:first()
    local reason = task.input("Tell the agent why not: ")
    if reason then
      approvals:answer(question, "deny", reason)
    end
  end)
end

---@param app zagent.App
---@return zagent.Item|{} item Empty outside the chat and between items.
local function item_at_cursor(app)
  local view = app.panel.view
  local drawn = vim.api.nvim_get_current_buf() == view.buffer and view:at(vim.fn.line(".") - 1)
  return drawn and drawn.item or {}
end

---@param app zagent.App
---@param buffer integer
function M.map_panel(app, buffer)
  local keys, actions = app.config.keys, require("zagent.actions")
  local function submit()
    app:submit()
  end
  M.map_answers(app, buffer)
  if vim.bo[buffer].modifiable then
    map(buffer, { "n", "i" }, keys.send, "send", submit)
    map(buffer, "n", "<CR>", "send", submit)
  else
    map(buffer, "n", "<CR>", "open or close", function()
      if item_at_cursor(app).id == Items.EARLIER then
        -- The earlier items come in above the cursor.
        vim.cmd("silent! normal! 2j")
        app.session:load_earlier()
      else
        vim.cmd("silent! normal! za")
      end
    end)
    for _, key in ipairs({ "i", "a" }) do
      map(buffer, "n", key, "write a prompt", function()
        app.panel:focus(true)
      end)
    end
  end
  for _, key in ipairs({ "gf", "gF" }) do
    map(buffer, "n", key, "open the file", function()
      local location = jump.under_cursor(app:root())
        or vim.tbl_get(item_at_cursor(app), "locations", 1)
        or error("No file is named here.", 0)
      jump.open(location.path, location.line)
    end)
  end
  local named = { cancel = actions.cancel, close = actions.close, mode = actions.next_mode, diff = actions.diff }
  for name, action in pairs(named) do
    map(buffer, "n", keys[name], name, function()
      action(app, { text = "" })
    end)
  end
  map(buffer, "n", keys.help, "help", function()
    vim.cmd.help("zagent-keys")
  end)
end

---@param keys table<string, string|false>
---@param question zagent.Question?
---@param running boolean
---@param focus_hint? string What gets the user to where the answer keys work.
---@return string
function M.hints(keys, question, running, focus_hint)
  local hints =
    { { keys.send, running and "steer" or "send" }, { running and keys.cancel, "cancel" }, { keys.help, "help" } }
  if question then
    hints = {
      { Approvals.option(question, "allow") and keys.allow, "allow" },
      { keys.deny, "deny" },
      { question.takesFeedback and keys.deny_with_reason, "why" },
      { question.diffs and keys.diff, "diff" },
      { question.questionKind == "plan" and keys.diff, "edit" },
      { Approvals.option(question, "allowSession") and keys.allow_session, "session" },
      { Approvals.option(question, "allowAlways") and keys.allow_always, "always" },
    }
  end
  local bar = Panel.label(" " .. (question and focus_hint or ""), "ZagentKey")
  for _, hint in ipairs(hints) do
    if hint[1] then
      bar = bar .. Panel.label(" " .. hint[1], "ZagentKey") .. Panel.label(" " .. hint[2], "ZagentBar")
    end
  end
  return bar .. "%<%="
end

return M
