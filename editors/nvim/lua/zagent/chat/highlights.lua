-- The plugin's highlight groups. Each is a default link, so a colour scheme or the user can set it.

local M = {}

local LINKS = {
  ZagentUser = "Identifier",
  ZagentAgent = "Function",
  ZagentTool = "Comment",
  ZagentRunning = "DiagnosticInfo",
  ZagentMuted = "Comment",
  ZagentOutput = "Normal",
  ZagentWarning = "DiagnosticWarn",
  ZagentError = "DiagnosticError",
  ZagentAdded = "Added",
  ZagentRemoved = "Removed",
  ZagentChanged = "Changed",
  ZagentHunkAdded = "DiffAdd",
  ZagentHunkRemoved = "DiffDelete",
  ZagentPending = "Visual",
  ZagentQuestion = "Search",
  ZagentBar = "WinBarNC",
  ZagentKey = "Special",
  ZagentFold = "Normal",
}

function M.define()
  for name, link in pairs(LINKS) do
    vim.api.nvim_set_hl(0, name, { link = link, default = true })
  end
end

return M
