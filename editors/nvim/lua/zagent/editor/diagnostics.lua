-- Serves `zagent/editor/diagnostics`: what `vim.diagnostic` holds, made fresh for buffers that the agent changed.

local peers = require("zagent.editor.peers")
local task = require("zagent.task")

local api = vim.api

local PULL = "textDocument/diagnostic"
local PULL_MILLISECONDS = 1500
local POLL_MILLISECONDS = 20
--- Many servers publish twice: syntax first, then types.
local QUIET_MILLISECONDS = 150
local MOST = 5000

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

--- From now, what is known of the buffer is stale.
---@param buffer integer
function Diagnostics:expire(buffer)
  vim.uv.update_time()
  self.changes[buffer] = { at = vim.uv.now(), reports = 0, reported_at = 0 }
end

--- Waits for the servers that publish by themselves. Nothing says whose report one is, so reports are counted.
---@package
---@async
---@param buffer integer
---@param milliseconds integer
function Diagnostics:settle(buffer, milliseconds)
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
    if change.reports >= expected and vim.uv.now() >= change.reported_at + QUIET_MILLISECONDS then
      return
    end
    task.sleep(POLL_MILLISECONDS)
  end
end

--- Neovim pulls diagnostics only for buffers in a window, and most that the agent edits are in none.
---@async
---@param buffers integer[]
---@return zagent.Question[]
local function pull(buffers)
  local questions = {}
  for _, buffer in ipairs(vim.tbl_filter(api.nvim_buf_is_loaded, buffers)) do
    for _, client in ipairs(peers.clients({ bufnr = buffer, method = PULL })) do
      local params = { textDocument = { uri = vim.uri_from_bufnr(buffer) } }
      table.insert(questions, { client = client, method = PULL, params = params, buffer = buffer })
    end
  end
  peers.ask(questions, PULL_MILLISECONDS)
  return vim.tbl_filter(function(each)
    return each.result ~= nil and type(each.result.items) == "table"
  end, questions)
end

--- Neovim names the namespace of pulled diagnostics after the client, with a further part.
---@param diagnostic vim.Diagnostic
---@param pulled zagent.Question[]
---@return boolean
local function is_superseded(diagnostic, pulled)
  local name = vim.diagnostic.get_namespace(diagnostic.namespace).name
  return vim.iter(pulled):any(function(each)
    return each.buffer == diagnostic.bufnr
      and name:find((".%s.%d."):format(each.client.name, each.client.id), 1, true) ~= nil
  end)
end

---@async
---@param buffer integer? All, if nil.
---@param wait_milliseconds integer
---@return table[]
function Diagnostics:collect(buffer, wait_milliseconds)
  if buffer then
    self:settle(buffer, wait_milliseconds)
  end
  local pulled, found, seen = pull(buffer and { buffer } or vim.tbl_keys(self.changes)), {}, {}
  local function add(uri, range, given)
    local key = table.concat({ uri, range.start.line, range.start.character, tostring(given.message) }, "\n")
    if not seen[key] and #found < MOST then
      seen[key] = true
      table.insert(found, {
        uri = uri,
        range = peers.lines(range.start.line, range["end"].line),
        message = type(given.message) == "table" and given.message.value or tostring(given.message),
        severity = tonumber(given.severity),
        source = type(given.source) == "string" and given.source or nil,
        code = given.code ~= nil and given.code ~= vim.NIL and tostring(given.code) or nil,
      })
    end
  end
  for _, each in ipairs(pulled) do
    for _, item in ipairs(each.result.items) do
      add(each.params.textDocument.uri, item.range, item)
    end
  end
  for _, each in ipairs(vim.diagnostic.get(buffer)) do
    if api.nvim_buf_is_valid(each.bufnr) and not is_superseded(each, pulled) then
      local range = { start = { line = each.lnum, character = each.col }, ["end"] = { line = each.end_lnum } }
      add(vim.uri_from_bufnr(each.bufnr), range, each)
    end
  end
  return found
end

return Diagnostics
