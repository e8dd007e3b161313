-- Parses and completes `:Zagent`. A mistyped subcommand is an error, never a prompt.

local task = require("zagent.task")

local M = {}

--- Each subcommand, with the words that may follow it.
---@type table<string, string[]>
local SUBCOMMANDS = {
  add = {},
  allow = { "always", "session", "turn" },
  answer = {},
  ask = {},
  cancel = {},
  close = {},
  compact = {},
  context = {},
  deny = {},
  diagnostics = {},
  diff = {},
  edit = {},
  exclude = {},
  findings = {},
  fix = {},
  fork = {},
  keep = { "all", "file", "hunk", "turn" },
  mode = { "acceptEdits", "bypassPermissions", "default", "plan" },
  model = {},
  new = {},
  next = {},
  open = {},
  previous = {},
  redo = {},
  reject = { "all", "file", "hunk", "turn" },
  restart = {},
  resume = {},
  retry = {},
  review = {},
  rewind = { "both", "conversation", "files" },
  send = {},
  sessions = {},
  stop = {},
  tasks = {},
  toggle = {},
  undo = {},
  withdraw = {},
}

---@param command vim.api.keyset.create_user_command.command_args
function M.run(command)
  local name, rest = command.args:match("^%s*(%S*)(.*)$")
  local arguments = { text = vim.trim(rest), bang = command.bang }
  if command.range > 0 then
    arguments.first, arguments.last = command.line1, command.line2
  end
  name = name ~= "" and name or arguments.first and "add" or "open"
  task.run(function()
    if not SUBCOMMANDS[name] then
      error(("There is no subcommand %s. To send a prompt, use :Zagent ask."):format(name:sub(1, 30)), 0)
    end
    local app = require("zagent").app()
    require("zagent.actions")[name](app, arguments)
  end)
end

---@param word string
---@param line string Up to the cursor.
---@return string[]
function M.complete(word, line)
  local name = line:match("Za%a*!?%s+(%S+)%s")
  if name == "add" then
    return vim.fn.getcompletion(word, "file")
  end
  local words = vim.tbl_filter(function(candidate)
    return vim.startswith(candidate, word)
  end, name and (SUBCOMMANDS[name] or {}) or vim.tbl_keys(SUBCOMMANDS))
  table.sort(words)
  return words
end

return M
