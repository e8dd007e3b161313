-- Serves `zagent/editor/rename`: asks the buffer's other language servers for the edit, and does not apply it.

local peers = require("zagent.editor.peers")

local M = {}

local METHOD = "textDocument/rename"
local START_MS = 10000
--- The server waits for 60 s.
local ANSWER_MS = 45000

---@param edit lsp.WorkspaceEdit?
---@return boolean
local function has_changes(edit)
  return type(edit) == "table"
    and vim.iter({ "changes", "documentChanges" }):any(function(field)
      return type(edit[field]) == "table" and next(edit[field]) ~= nil
    end)
end

--- The first server that has an edit wins. Edits of two servers would overlap.
---@async
---@param params { position: lsp.Position, newName: string }
---@param buffer integer
---@param encoding "utf-8"|"utf-16"|"utf-32" That of `params.position`.
---@return { edit?: lsp.WorkspaceEdit, positionEncoding?: string, failureReason?: string }
function M.edit_for(params, buffer, encoding)
  peers.await_start(buffer, vim.uv.now() + START_MS)
  local requests = vim.tbl_map(function(client)
    local peer_params = {
      textDocument = { uri = vim.uri_from_bufnr(buffer) },
      position = peers.convert(buffer, params.position, encoding, client),
      newName = params.newName,
    }
    return { client = client, method = METHOD, params = peer_params, buffer = buffer }
  end, peers.clients({ bufnr = buffer, method = METHOD }))
  peers.request_all(requests, ANSWER_MS)
  local reasons = {}
  for _, request in ipairs(requests) do
    if has_changes(request.result) then
      return { edit = request.result, positionEncoding = request.client.offset_encoding }
    end
    table.insert(reasons, ("%s: %s"):format(request.client.name, request.failure or "nothing to rename here"))
  end
  return { failureReason = reasons[1] and table.concat(reasons, "; ") or "No language server can rename in this file." }
end

return M
