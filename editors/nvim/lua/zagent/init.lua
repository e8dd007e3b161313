-- The public functions. This module holds the one app, which is built at first use.

local M = {}

---@type zagent.App?
local app
---@type zagent.Options?
local options

--- The keys that work everywhere, and the command that each runs.
local GLOBAL_KEYS = { edit = ":Zagent edit<CR>", open = ":Zagent<CR>" }

--- Maps the keys that work everywhere, unless the user has mapped them to something else.
function M.map_keys()
  local keys = M.config().keys
  for name, command in pairs(GLOBAL_KEYS) do
    local key, description = keys[name], "zagent: " .. name
    for _, mode in ipairs({ "n", "x" }) do
      local is_taken = false
      for _, mapping in ipairs(vim.api.nvim_get_keymap(mode)) do
        if mapping.desc == description then
          vim.keymap.del(mode, mapping.lhs)
        else
          is_taken = is_taken or vim.keycode(mapping.lhs) == vim.keycode(key or "")
        end
      end
      if key and not is_taken then
        vim.keymap.set(mode, key, command, { desc = description, silent = true })
      end
    end
  end
end

--- Optional. Settings for the server take effect at its next start.
---@param given? zagent.Options
function M.setup(given)
  options = given
  -- A plugin manager that adds this folder to 'runtimepath' late has not run plugin/.
  if vim.fn.exists(":Zagent") ~= 2 then
    vim.cmd.runtime("plugin/zagent.lua")
  end
  M.map_keys()
  local config, problems = M.config()
  if #problems > 0 then
    vim.notify("zagent: " .. table.concat(problems, "\n"), vim.log.levels.WARN)
  end
  if app then
    app:configure(config)
  end
  if config.autostart then
    vim.schedule(function()
      require("zagent.task").run(function()
        M.app().connection:ready()
      end)
    end)
  end
end

---@return zagent.Config config
---@return string[] problems
function M.config()
  return require("zagent.config").resolve(options)
end

--- The parts behind the commands. Their shape is not a stable interface.
---@return zagent.App
function M.app()
  if vim.fn.has("nvim-0.11") == 0 then
    error("zagent needs Neovim 0.11 or later.", 0)
  end
  app = app or require("zagent.app").new((M.config()))
  return app
end

--- Sends a prompt, or steers the running turn.
---@param text string
function M.ask(text)
  M.app():ask(text)
end

---@return zagent.Status
function M.state()
  return app and app:status()
    or { state = "off", questions = 0, hunks = 0, others = { waiting = 0, running = 0, finished = 0 } }
end

--- For a status line. Empty until the plugin is used.
---@return string
function M.status()
  local status = M.state()
  return status.state == "off" and "" or "zagent " .. require("zagent.status").summary(status)
end

return M
