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

--- Sends all the requests at once, and fills in each `result` that comes in time.
---@async
---@param requests zagent.PeerRequest[]
---@param milliseconds integer
function M.request_all(requests, milliseconds)
  local pending, timed_out = #requests, false
  task.await(function(done)
    for _, request in ipairs(requests) do
      local function answered(_, result)
        request.result = not timed_out and result ~= vim.NIL and result or nil
        pending = pending - 1
        if pending == 0 then
          done()
        end
      end
      ---@diagnostic disable-next-line: param-type-mismatch
      if not request.client:request(request.method, request.params, answered, request.buffer) then
        answered()
      end
    end
    vim.defer_fn(done, pending > 0 and milliseconds or 0)
  end)
  timed_out = true
end

--- The server reads only lines, so columns are not converted between encodings.
---@param first integer
---@param last integer
---@return lsp.Range
function M.lines(first, last)
  return { start = { line = first, character = 0 }, ["end"] = { line = last, character = 0 } }
end

return M
