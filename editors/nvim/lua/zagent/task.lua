-- Async helpers built on coroutines, so that a sequence of requests reads in order and never blocks Neovim.

local text = require("zagent.text")

local M = {}

---@param message string
---@param level? integer
function M.notify(message, level)
  vim.notify("zagent: " .. message, level or vim.log.levels.INFO)
end

--- For news that the user did not ask for. It fits on one line, since a longer message would wait for a key.
---@param message string
---@param hint? string Follows the message, and is not cut.
---@param level? integer
function M.announce(message, hint, level)
  hint = hint or ""
  local line = text.fit(message, vim.v.echospace - #"zagent: " - #hint - 1)
  -- A message that is still on the screen would count as a first line. A picker on the command line must stay.
  if not vim.fn.mode():find("^[cr]") then
    vim.cmd.redraw()
  end
  M.notify(line .. hint, level)
end

--- Runs `work` at once, up to its first wait. An error is shown to the user.
---@param work async fun()
function M.run(work)
  coroutine.wrap(function()
    local ok, failure = pcall(work)
    if not ok then
      vim.schedule(function()
        M.notify(tostring(failure), vim.log.levels.WARN)
      end)
    end
  end)()
end

--- Waits for the first call of the callback that `begin` is given, and returns its arguments.
---@async
---@param begin fun(done: fun(...))
---@return any ...
function M.await(begin)
  local thread, waiting, results = coroutine.running(), false, nil
  begin(function(...)
    if results then
      return
    end
    results = vim.F.pack_len(...)
    if waiting then
      assert(coroutine.resume(thread))
    end
  end)
  if not results then
    waiting = true
    coroutine.yield()
  end
  return vim.F.unpack_len(results)
end

---@async
---@param milliseconds integer
function M.sleep(milliseconds)
  M.await(function(done)
    vim.defer_fn(done, milliseconds)
  end)
end

--- Callers that arrive while `work` runs wait for that run and share its outcome.
---@param work async fun(...): any
---@return async fun(...): any
function M.shared(work)
  local waiting ---@type function[]?
  return function(...)
    local arguments = vim.F.pack_len(...)
    local ok, result = M.await(function(done)
      if waiting then
        table.insert(waiting, done)
        return
      end
      waiting = { done }
      M.run(function()
        local succeeded, outcome = pcall(work, vim.F.unpack_len(arguments))
        local callers = waiting
        waiting = nil
        for _, caller in ipairs(callers) do
          caller(succeeded, outcome)
        end
      end)
    end)
    if not ok then
      error(result, 0)
    end
    return result
  end
end

--- Returns a function that runs each piece of work after the earlier ones have ended.
---@return async fun(work: async fun())
function M.lock()
  local waiting ---@type function[]?
  return function(work)
    if waiting then
      M.await(function(done)
        table.insert(waiting, done)
      end)
    end
    waiting = waiting or {}
    local ok, failure = pcall(work)
    if waiting[1] then
      vim.schedule(table.remove(waiting, 1))
    else
      waiting = nil
    end
    if not ok then
      error(failure, 0)
    end
  end
end

--- However often the result is called, `work` runs once, `milliseconds` after the first call.
---@param milliseconds integer
---@param work fun()
---@return fun()
function M.throttled(milliseconds, work)
  local due = false
  return function()
    if not due then
      due = true
      vim.defer_fn(function()
        due = false
        work()
      end, milliseconds)
    end
  end
end

---@async
---@generic T
---@param title string
---@param items T[]
---@param label? fun(item: T): string
---@return T?
function M.select(title, items, label)
  return M.await(function(done)
    vim.ui.select(items, { prompt = title, format_item = label, kind = "zagent" }, done)
  end)
end

--- The first choice, which a stray <CR> picks, changes nothing.
---@async
---@param title string
---@param proceed string The label of the other choice.
---@return boolean
function M.confirm(title, proceed)
  return M.select(title, { "Change nothing", proceed }) == proceed
end

---@async
---@param prompt string
---@param default? string
---@return string? text Nil if the user cancels.
function M.input(prompt, default)
  local typed = M.await(function(done)
    vim.ui.input({ prompt = prompt, default = default }, done)
  end)
  -- Neovim's own input would stay on the command line, as if it were still open.
  vim.cmd("redraw | echo ''")
  return typed
end

return M
