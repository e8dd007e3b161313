-- Serves `zagent/editor/diagnostics`: what `vim.diagnostic` holds, made fresh for buffers that the agent changed.

local Documents = require("zagent.editor.documents")
local peers = require("zagent.editor.peers")
local task = require("zagent.task")

local api = vim.api

local PULL = "textDocument/diagnostic"
local PULL_MS = 1500
local POLL_MS = 20
--- Many servers publish twice: syntax first, then types.
local QUIET_MS = 150
local MAX_DIAGNOSTICS = 5000

---@class zagent.Diagnostics
---@field package changes table<integer, { at: integer, reports: integer, reported_at: integer }> By buffer.
local Diagnostics = {}
Diagnostics.__index = Diagnostics

---@param group integer
---@return zagent.Diagnostics
function Diagnostics.new(group)
  local self = setmetatable({ changes = {} }, Diagnostics)
  api.nvim_create_autocmd("DiagnosticChanged", {
    group = group,
    callback = function(event)
      local change = self.changes[event.buf]
      if change then
        change.reports, change.reported_at = change.reports + 1, vim.uv.now()
      end
    end,
  })
  return self
end

--- Marks the buffer's present diagnostics as stale.
---@param buffer integer
function Diagnostics:expire(buffer)
  vim.uv.update_time()
  self.changes[buffer] = { at = vim.uv.now(), reports = 0, reported_at = 0 }
end

--- Waits for the servers that push diagnostics. `DiagnosticChanged` does not name the server, so reports are counted.
---@package
---@async
---@param buffer integer
---@param milliseconds integer
function Diagnostics:await_published(buffer, milliseconds)
  local change = self.changes[buffer]
  if not change or vim.uv.now() >= change.at + milliseconds then
    return
  end
  local deadline = change.at + milliseconds
  peers.await_start(buffer, deadline)
  local pulled = #peers.clients({ bufnr = buffer, method = PULL })
  local publishing = #peers.clients({ bufnr = buffer }) - pulled
  local expected = publishing + (#vim.fn.win_findbuf(buffer) > 0 and pulled or 0)
  while publishing > 0 and vim.uv.now() < deadline do
    if change.reports >= expected and vim.uv.now() >= change.reported_at + QUIET_MS then
      return
    end
    task.sleep(POLL_MS)
  end
end

--- Neovim pulls diagnostics only for buffers in a window, and most that the agent edits are in none.
---@async
---@param buffers integer[]
---@return zagent.PeerRequest[]
local function pull(buffers)
  local requests = {}
  for _, buffer in ipairs(vim.tbl_filter(api.nvim_buf_is_loaded, buffers)) do
    for _, client in ipairs(peers.clients({ bufnr = buffer, method = PULL })) do
      local params = { textDocument = { uri = vim.uri_from_bufnr(buffer) } }
      table.insert(requests, { client = client, method = PULL, params = params, buffer = buffer })
    end
  end
  peers.request_all(requests, PULL_MS)
  return vim.tbl_filter(function(request)
    return request.result ~= nil and type(request.result.items) == "table"
  end, requests)
end

--- Neovim names the namespace of pulled diagnostics after the client, with a further part.
---@param diagnostic vim.Diagnostic
---@param pulled zagent.PeerRequest[]
---@return boolean
local function is_superseded(diagnostic, pulled)
  local name = vim.diagnostic.get_namespace(diagnostic.namespace).name
  return vim.iter(pulled):any(function(request)
    return request.buffer == diagnostic.bufnr
      and name:find((".%s.%d."):format(request.client.name, request.client.id), 1, true) ~= nil
  end)
end

---@async
---@param buffer integer? All, if nil.
---@param wait_milliseconds integer
---@return table[]
function Diagnostics:collect(buffer, wait_milliseconds)
  if buffer then
    self:await_published(buffer, wait_milliseconds)
  end
  local pulled, found, seen = pull(buffer and { buffer } or vim.tbl_keys(self.changes)), {}, {}
  local function add(uri, range, diagnostic)
    local key = table.concat({ uri, range.start.line, range.start.character, tostring(diagnostic.message) }, "\n")
    if not seen[key] and #found < MAX_DIAGNOSTICS then
      seen[key] = true
      table.insert(found, {
        uri = uri,
        range = Documents.line_range(range.start.line, range["end"].line),
        message = type(diagnostic.message) == "table" and diagnostic.message.value or tostring(diagnostic.message),
        severity = tonumber(diagnostic.severity),
        source = type(diagnostic.source) == "string" and diagnostic.source or nil,
        code = diagnostic.code ~= nil and diagnostic.code ~= vim.NIL and tostring(diagnostic.code) or nil,
      })
    end
  end
  for _, request in ipairs(pulled) do
    for _, item in ipairs(request.result.items) do
      add(request.params.textDocument.uri, item.range, item)
    end
  end
  for _, diagnostic in ipairs(vim.diagnostic.get(buffer)) do
    if api.nvim_buf_is_valid(diagnostic.bufnr) and not is_superseded(diagnostic, pulled) then
      local range =
        { start = { line = diagnostic.lnum, character = diagnostic.col }, ["end"] = { line = diagnostic.end_lnum } }
      add(vim.uri_from_bufnr(diagnostic.bufnr), range, diagnostic)
    end
  end
  return found
end

return Diagnostics
