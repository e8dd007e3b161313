-- Serves `zagent/editor/navigate` from the user's other language servers, without moving a cursor or a window.

local Documents = require("zagent.editor.documents")
local peers = require("zagent.editor.peers")

local M = {}

local START_MS = 5000
local ANSWER_MS = 10000
local MAX_LOCATIONS = 2000

---@class zagent.NavigateParams
---@field action "definition"|"references"|"symbols"
---@field position? lsp.Position
---@field query? string

---@param params zagent.NavigateParams
---@param buffer integer?
---@param encoding "utf-8"|"utf-16"|"utf-32" That of `params.position`.
---@return zagent.PeerRequest[]
local function requests_for(params, buffer, encoding)
  local symbols = buffer and "textDocument/documentSymbol" or "workspace/symbol"
  local method = params.action == "symbols" and symbols or "textDocument/" .. params.action
  return vim.tbl_map(function(client)
    local peer_params = buffer and { textDocument = { uri = vim.uri_from_bufnr(buffer) } }
      or { query = params.query or "" }
    if buffer and params.position then
      peer_params.position = peers.convert(buffer, params.position, encoding, client)
      peer_params.context = params.action == "references" and { includeDeclaration = true } or nil
    end
    return { client = client, method = method, params = peer_params, buffer = buffer }
  end, peers.clients({ bufnr = buffer, method = method }))
end

---@async
---@param params zagent.NavigateParams
---@param buffer integer?
---@param encoding "utf-8"|"utf-16"|"utf-32"
---@return table[]
function M.locate(params, buffer, encoding)
  if buffer then
    peers.await_start(buffer, vim.uv.now() + START_MS)
  end
  local requests, found, seen = requests_for(params, buffer, encoding), {}, {}
  peers.request_all(requests, ANSWER_MS)

  -- An item is a Location, a LocationLink, a DocumentSymbol, a SymbolInformation or a WorkspaceSymbol.
  local function add(item, parent)
    local location = item.location or item
    local uri = location.targetUri or location.uri or vim.uri_from_bufnr(buffer or 0)
    local range = location.targetSelectionRange
      or location.selectionRange
      or location.range
      or Documents.line_range(0, 0)
    local name = item.name and (parent and parent .. "." or "") .. item.name
    local key = table.concat({ uri, range.start.line, name }, "\n")
    if not seen[key] and #found < MAX_LOCATIONS then
      seen[key] = true
      local kind = vim.lsp.protocol.SymbolKind[item.kind or 0]
      table.insert(
        found,
        { uri = uri, range = Documents.line_range(range.start.line, range["end"].line), name = name, kind = kind }
      )
    end
    for _, child in ipairs(type(item.children) == "table" and item.children or {}) do
      add(child, name)
    end
  end
  for _, request in ipairs(requests) do
    local result = request.result or {}
    for _, item in ipairs((vim.islist(result) or not next(result)) and result or { result }) do
      add(item)
    end
  end
  return found
end

return M
