-- Asks the user's other language servers. One that is slow or broken is left out, and never holds up the answer.

local task = require("zagent.task")

local M = {}

--- A config with a `root_dir` function attaches its server a moment after the buffer loads.
local ATTACH_MS = 30
local MAX_STARTING_CLIENTS = 100

---@param filter vim.lsp.get_clients.Filter
---@return vim.lsp.Client[]
function M.clients(filter)
  return vim.tbl_filter(function(client)
    return client.name ~= "zagent"
  end, vim.lsp.get_clients(filter))
end

--- `get_clients` leaves out a server that is still starting, so it is looked for by id. Ids count up from 1.
---@param buffer integer
---@return boolean
local function is_starting(buffer)
  local newest = 0
  for _, client in ipairs(vim.lsp.get_clients()) do
    newest = math.max(newest, client.id)
  end
  for id = 1, newest + MAX_STARTING_CLIENTS do
    local client = vim.lsp.get_client_by_id(id)
    if client and not client.initialized and vim.lsp.buf_is_attached(buffer, id) then
      return true
    end
  end
  return false
end

--- Waits for the servers that a buffer has just started.
---@async
---@param buffer integer
---@param deadline integer On the clock of `vim.uv.now()`.
function M.await_start(buffer, deadline)
  repeat
    task.sleep(ATTACH_MS)
  until not is_starting(buffer) or vim.uv.now() >= deadline
end

---@class zagent.PeerRequest
---@field client vim.lsp.Client
---@field method string
---@field params table
---@field buffer? integer
---@field result? any
---@field failure? string

--- Sends all the requests at once, and fills in each `result` or `failure`.
---@async
---@param requests zagent.PeerRequest[]
---@param milliseconds integer
function M.request_all(requests, milliseconds)
  local pending, timed_out = #requests, false
  task.await(function(done)
    for _, request in ipairs(requests) do
      request.failure = "no answer in time"
      local function answered(failure, result)
        if not timed_out then
          request.result, request.failure = result ~= vim.NIL and result or nil, failure and failure.message
        end
        pending = pending - 1
        if pending == 0 then
          done()
        end
      end
      ---@diagnostic disable-next-line: param-type-mismatch
      if not request.client:request(request.method, request.params, answered, request.buffer) then
        answered({ message = "it has stopped" })
      end
    end
    vim.defer_fn(done, pending > 0 and milliseconds or 0)
  end)
  timed_out = true
end

--- A position as another server counts it.
---@param buffer integer
---@param position lsp.Position
---@param encoding "utf-8"|"utf-16"|"utf-32" That of `position`.
---@param client vim.lsp.Client
---@return lsp.Position
function M.convert(buffer, position, encoding, client)
  local line = vim.api.nvim_buf_get_lines(buffer, position.line, position.line + 1, false)[1] or ""
  local byte = vim.str_byteindex(line, encoding, position.character, false)
  return { line = position.line, character = vim.str_utfindex(line, client.offset_encoding, byte, false) }
end

return M
