-- Formats a file, a selection or diagnostics as prompt text. The server reads a mentioned file from its buffer.

local Documents = require("zagent.editor.documents")
local paths = require("zagent.paths")
local text = require("zagent.text")

local api = vim.api

local M = {}

local MAX_DIAGNOSTICS = 50

--- The `@path` that attaches a file or some of its lines. The server knows how a name must be quoted.
---@async
---@param session zagent.Session
---@param path string
---@param first? integer Counted from 1.
---@param last? integer
---@return string? mention Nil for a name that a mention cannot hold.
function M.file(session, path, first, last)
  return session:request("session/mention", { path = path, lines = first and { first = first, last = last } }).text
end

--- A buffer that is no file, such as a terminal, is quoted instead.
---@async
---@param session zagent.Session
---@param buffer integer
---@param first? integer Counted from 1.
---@param last? integer
---@return string
function M.buffer(session, buffer, first, last)
  local mention = Documents.is_file(buffer) and M.file(session, api.nvim_buf_get_name(buffer), first, last)
  if mention then
    return mention
  end
  local lines = api.nvim_buf_get_lines(buffer, (first or 1) - 1, last or -1, false)
  return text.fenced((table.concat(lines, "\n"):gsub("\n+$", "")), vim.bo[buffer].filetype)
end

--- An earlier prompt as a draft. Another editor may have sent it with attachments beside its text.
---@async
---@param session zagent.Session
---@param prompt zagent.Item
---@return string
function M.prompt(session, prompt)
  local parts = { prompt.text }
  for _, attachment in ipairs(prompt.attachments or {}) do
    local lines = attachment.lines or {}
    if attachment.text then
      table.insert(parts, text.fenced(attachment.text, ""))
    elseif attachment.path then
      parts[#parts + 1] = M.file(session, attachment.path, lines.first, lines.last)
    end
  end
  return table.concat(parts, "\n")
end

---@param root string
---@param buffer integer? All, if nil.
---@param first? integer Counted from 1.
---@param last? integer
---@return string
function M.diagnostics(root, buffer, first, last)
  local found = vim.tbl_filter(function(diagnostic)
    return not first or (diagnostic.end_lnum + 1 >= first and diagnostic.lnum + 1 <= last)
  end, vim.diagnostic.get(buffer))
  if #found == 0 then
    error("There are no diagnostics here.", 0)
  end
  table.sort(found, function(one, other)
    local field = one.severity ~= other.severity and "severity" or one.bufnr ~= other.bufnr and "bufnr" or "lnum"
    return one[field] < other[field]
  end)
  local lines = vim.tbl_map(function(diagnostic)
    return ("- %s:%d: %s: %s%s"):format(
      paths.display(root, api.nvim_buf_get_name(diagnostic.bufnr)),
      diagnostic.lnum + 1,
      vim.diagnostic.severity[diagnostic.severity]:lower(),
      text.truncate(diagnostic.message, 400),
      diagnostic.source and (" [%s]"):format(diagnostic.source) or ""
    )
  end, vim.list_slice(found, 1, MAX_DIAGNOSTICS))
  if #found > MAX_DIAGNOSTICS then
    table.insert(lines, ("- and %d more"):format(#found - MAX_DIAGNOSTICS))
  end
  return table.concat(lines, "\n")
end

return M
