-- Asks the user's other language servers. One that is slow or broken is left out, and never holds up the answer.

local task = require("zagent.task")

local M = {}

--- A config with a `root_dir` function attaches its server a moment after the buffer loads.
local ATTACH_MILLISECONDS = 30

---@param filter vim.lsp.get_clients.Filter
---@return vim.lsp.Client[]
function M.clients(filter)
  return vim.tbl_filter(function(client)
    return client.name ~= "zagent"
  end, vim.lsp.get_clients(filter))
end

--- Waits for the servers that a buffer has just started.
---@async
---@param buffer integer
---@param deadline integer On the clock of `vim.uv.now()`.
function M.await_start(buffer, deadline)
  repeat
    task.sleep(ATTACH_MILLISECONDS)
    local starting = #M.clients({ bufnr = buffer, _uninitialized = true }) > #M.clients({ bufnr = buffer })
  until not starting or vim.uv.now() >= deadline
end

---@class zagent.Question
---@field client vim.lsp.Client
---@field method string
---@field params table
---@field buffer? integer
---@field result? any

--- Asks all at once, and fills in each `result` that comes in time.
---@async
---@param questions zagent.Question[]
---@param milliseconds integer
function M.ask(questions, milliseconds)
  local left, over = #questions, false
  task.await(function(done)
    for _, each in ipairs(questions) do
      local function answered(_, result)
        each.result = not over and result ~= vim.NIL and result or nil
        left = left - 1
        if left == 0 then
          done()
        end
      end
      ---@diagnostic disable-next-line: param-type-mismatch
      if not each.client:request(each.method, each.params, answered, each.buffer) then
        answered()
      end
    end
    vim.defer_fn(done, left > 0 and milliseconds or 0)
  end)
  over = true
end

--- The server reads only lines, so columns are not converted between encodings.
---@param first integer
---@param last integer
---@return lsp.Range
function M.lines(first, last)
  return { start = { line = first, character = 0 }, ["end"] = { line = last, character = 0 } }
end

return M
