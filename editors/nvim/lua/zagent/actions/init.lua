-- The subcommands of `:Zagent`. Each runs in a coroutine, and an error that it raises is shown to the user.

---@class zagent.Arguments
---@field text string What follows the subcommand.
---@field bang? boolean
---@field first? integer The range, if one was given.
---@field last? integer

---@alias zagent.Actions table<string, async fun(app: zagent.App, args: zagent.Arguments)>

---@type zagent.Actions
return vim.tbl_extend(
  "error",
  require("zagent.actions.prompts"),
  require("zagent.actions.questions"),
  require("zagent.actions.review"),
  require("zagent.actions.sessions"),
  require("zagent.actions.turns")
)
