-- `:checkhealth zagent`. It starts no session and sends nothing to a model.

local M = {}

local DOCTOR_MS = 20000

---@param config zagent.Config
local function check_server(config)
  local Connection = require("zagent.connection")
  local cmd = Connection.command(config)
  local missing = Connection.missing_program_error(cmd[1])
  if missing then
    return vim.health.error(missing)
  end
  vim.health.ok("The server is " .. vim.fn.exepath(cmd[1]))
  cmd = vim.tbl_filter(function(word)
    return word ~= "--stdio"
  end, cmd)
  local options = { cwd = require("zagent").app():root(), env = config.env, text = true }
  local ok, result = pcall(function()
    return vim.system(vim.list_extend(cmd, { "doctor" }), options):wait(DOCTOR_MS)
  end)
  if not ok or not result then
    return vim.health.error("It does not run: " .. tostring(result))
  end
  local report = vim.trim(result.stdout .. result.stderr)
  if result.code == 0 then
    vim.health.ok("`zagent-lsp doctor` finds no problem:\n" .. report)
  else
    local advice = next(config.settings) and "It does not see the `settings` given to setup()." or nil
    vim.health.warn("`zagent-lsp doctor` says:\n" .. report, advice)
  end
end

function M.check()
  vim.health.start("zagent: the plugin")
  if vim.fn.has("nvim-0.11") == 0 then
    return vim.health.error("zagent needs Neovim 0.11 or later.")
  end
  local config, problems = require("zagent").config()
  for _, problem in ipairs(problems) do
    vim.health.warn(problem)
  end
  if #problems == 0 then
    vim.health.ok("The options are valid")
  end
  if not pcall(vim.treesitter.get_string_parser, "", "markdown") then
    vim.health.warn("There is no tree-sitter parser for Markdown, so replies are not highlighted.")
  end
  local own = require("zagent").app().connection.client
  for _, client in ipairs(vim.lsp.get_clients()) do
    if client ~= own and vim.tbl_get(client.server_capabilities or {}, "experimental", "zagent") then
      vim.health.warn(
        "A second zagent server is running.",
        "The plugin starts its own. Remove the set-up for Neovim with no plugin."
      )
    end
  end
  vim.health.info(
    ("State: %s. The server's output is in %s"):format(require("zagent").state().state, vim.lsp.log.get_filename())
  )
  vim.health.start("zagent: the server")
  check_server(config)
end

return M
