-- Defines `:Zagent` and two keys. The rest of the plugin loads at first use.

vim.api.nvim_create_user_command("Zagent", function(command)
  require("zagent.command").run(command)
end, {
  desc = "The zagent coding agent",
  nargs = "*",
  range = true,
  bang = true,
  complete = function(word, line, column)
    return require("zagent.command").complete(word, line:sub(1, column))
  end,
})

require("zagent").map_keys()
