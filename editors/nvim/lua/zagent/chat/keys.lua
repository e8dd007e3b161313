-- The keys of the plugin's own buffers.

local Items = require("zagent.items")
local jump = require("zagent.chat.jump")
local keymap = require("zagent.keymap")
local question_keys = require("zagent.questions.keys")

local M = {}

--- The subcommand that each key runs.
local SUBCOMMANDS = {
  cancel = "cancel",
  retry = "retry",
  close = "close",
  mode = "next_mode",
  diff = "diff",
  sessions = "sessions",
  new = "new",
}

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
  question_keys.map_answers(app, buffer)
  if vim.bo[buffer].modifiable then
    keymap.set(buffer, { "n", "i" }, keys.send, "send", submit)
    keymap.set(buffer, "n", "<CR>", "send", submit)
  else
    keymap.set(buffer, "n", "<CR>", "open or close", function()
      if buffer ~= app.panel.view.buffer then
        question_keys.activate(app)
      elseif item_at_cursor(app).id == Items.EARLIER then
        -- The earlier items come in above the cursor.
        vim.cmd("silent! normal! 2j")
        app.session:load_earlier()
      else
        vim.cmd("silent! normal! za")
      end
    end)
    for _, key in ipairs({ "i", "a" }) do
      keymap.set(buffer, "n", key, "write a prompt", function()
        app.panel:focus(true)
      end)
    end
  end
  for _, key in ipairs({ "gf", "gF" }) do
    keymap.set(buffer, "n", key, "open the file", function()
      local location = jump.under_cursor(app:root())
        or vim.tbl_get(item_at_cursor(app), "locations", 1)
        or error("No file is named here.", 0)
      jump.open(location.path, location.line)
    end)
  end
  for name, subcommand in pairs(SUBCOMMANDS) do
    keymap.set(buffer, "n", keys[name], name, function()
      actions[subcommand](app, { text = "" })
    end)
  end
  keymap.set(buffer, "n", keys.help, "help", function()
    vim.cmd.help("zagent-keys")
  end)
end

return M
