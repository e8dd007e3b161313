-- The connection to the server, on Neovim's LSP client. Every request gets a result or an error, even if the server dies.

local paths = require("zagent.paths")
local task = require("zagent.task")

local PROTOCOL_VERSION = 1
local START_SECONDS = 30
local STOP_MS = 3000

---@class zagent.ConnectionHooks
---@field handlers table<string, fun(params: any): any> The server's requests and notifications.
---@field commands table<string, fun(command: lsp.Command)> Commands of code actions that the plugin runs itself.
---@field started fun()
---@field exited fun(failure: string?) There is no failure if it was told to stop.

---@class zagent.Connection
---@field config zagent.Config
---@field client? vim.lsp.Client Set while the server is ready.
---@field root? string
---@field package hooks zagent.ConnectionHooks
---@field package pending table<function, true>
---@field package start async fun(): vim.lsp.Client
---@field package stopped? function
local Connection = {}
Connection.__index = Connection

--- Neovim 0.12 keeps a JSON null as `vim.NIL`, which is true.
---@param value any
---@return any
local function without_nulls(value)
  if type(value) == "table" then
    for key, field in pairs(value) do
      value[key] = without_nulls(field)
    end
  end
  if value ~= vim.NIL then
    return value
  end
end

--- The server's command, with `~` and variables in the program's name expanded.
---@param config zagent.Config
---@return string[]
function Connection.command(config)
  return vim.list_extend({ vim.fs.normalize(config.cmd[1]) }, config.cmd, 2)
end

--- The message for a server that is not installed. Nil if it is.
---@param program string
---@return string?
function Connection.missing_program_error(program)
  if vim.fn.executable(program) == 1 then
    return nil
  end
  local source = vim.fs.root(debug.getinfo(1, "S").source:sub(2), "pyproject.toml") or "PATH/TO/zagent-lsp"
  return (
    "The server `%s` was not found. Install it (Python 3.11 or later) with `uv tool install %s` or "
    .. '`pipx install %s`, or name it: require("zagent").setup({ cmd = { "/path/to/zagent-lsp" } }).'
  ):format(program, source, source)
end

---@param config zagent.Config
---@param hooks zagent.ConnectionHooks
---@return zagent.Connection
function Connection.new(config, hooks)
  local self = setmetatable({ config = config, hooks = hooks, pending = {} }, Connection)
  self.start = task.shared(function()
    return self:launch()
  end)
  return self
end

--- The folder that a server started now would work in.
---@return string
function Connection:wanted_root()
  return paths.absolute(self.config.root() or vim.fn.getcwd())
end

--- Starts the server if it is not running.
---@async
---@return vim.lsp.Client
function Connection:ready()
  return self.client or self.start()
end

---@async
---@param method string Without `zagent/`.
---@param params table
---@param sent? fun(cancel: fun()) Gets a function that asks the server to cancel the request.
---@return any
function Connection:request(method, params, sent)
  local result, failure = self:try(method, params, sent)
  if failure and failure.code == vim.lsp.protocol.ErrorCodes.MethodNotFound then
    error(("The server is older than the plugin: it has no zagent/%s. Update it."):format(method), 0)
  elseif failure then
    error(failure.message, 0)
  end
  return result
end

--- Like `request`, for a caller that tells failures apart.
---@async
---@param method string
---@param params table
---@param sent? fun(cancel: fun())
---@return any result
---@return { message: string, code?: integer }? failure
function Connection:try(method, params, sent)
  local client = self:ready()
  local failure, result = task.await(function(done)
    self.pending[done] = true
    local function finish(...)
      self.pending[done] = nil
      done(...)
    end
    ---@diagnostic disable-next-line: param-type-mismatch
    local _, id = client:request("zagent/" .. method, next(params) and params or vim.empty_dict(), finish)
    if not id then
      finish({ message = "The server has stopped." })
    elseif sent then
      sent(function()
        client:cancel_request(id)
      end)
    end
  end)
  return without_nulls(result), failure
end

--- Neovim sends every change that it has held back before any other notification.
---@param method string Without `zagent/`.
---@param params table
function Connection:notify(method, params)
  if self.client then
    ---@diagnostic disable-next-line: param-type-mismatch
    self.client:notify("zagent/" .. method, next(params) and params or vim.empty_dict())
  end
end

---@async
function Connection:stop()
  local client = self.client
  if client then
    task.await(function(done)
      self.stopped = done
      client:stop()
      vim.defer_fn(function()
        if self.client == client then
          client.rpc.terminate()
        end
      end, STOP_MS)
    end)
  end
end

---@package
---@async
---@return vim.lsp.Client
function Connection:launch()
  local cmd = Connection.command(self.config)
  local missing = Connection.missing_program_error(cmd[1])
  if missing then
    error(missing, 0)
  end
  self.root = self.root or self:wanted_root()
  local id ---@type integer?
  local client, failure = task.await(function(done)
    id = vim.lsp.start(self:client_config(cmd, done), {
      attach = false,
      reuse_client = function()
        return false
      end,
    })
    vim.defer_fn(function()
      done(nil, ("The server did not start within %d s."):format(START_SECONDS))
    end, id and START_SECONDS * 1000 or 0)
  end)
  if not client then
    local started = id and vim.lsp.get_client_by_id(id)
    if started then
      started:stop(true)
    end
    error(failure .. " See :checkhealth zagent.", 0)
  end
  return client
end

--- `:lsp restart` starts a server too, from the last one's config. The first that is ready is kept.
---@package
---@param client vim.lsp.Client
---@return vim.lsp.Client? kept
---@return string? failure
function Connection:adopt(client)
  if vim.tbl_get(client.server_capabilities, "experimental", "zagent", "protocolVersion") ~= PROTOCOL_VERSION then
    client:stop(true)
    return nil, ("The server does not speak version %d of the protocol. Update both."):format(PROTOCOL_VERSION)
  elseif self.client then
    client:stop()
  else
    self.client = client
    self.hooks.started()
  end
  return self.client
end

---@package
---@param cmd string[]
---@param started fun(client: vim.lsp.Client?, failure: string?)
---@return vim.lsp.ClientConfig
function Connection:client_config(cmd, started)
  local features =
    { questions = true, save = true, reload = true, diagnostics = true, navigation = true, rename = true }
  local capabilities = vim.lsp.protocol.make_client_capabilities()
  capabilities.experimental = { zagent = features }
  local handlers = {}
  for method, handle in pairs(self.hooks.handlers) do
    handlers[method] = function(_, params)
      return handle(without_nulls(params))
    end
  end
  return {
    name = "zagent",
    cmd = cmd,
    cmd_env = next(self.config.env) and self.config.env or nil,
    root_dir = self.root,
    init_options = next(self.config.settings) and self.config.settings or nil,
    capabilities = capabilities,
    handlers = handlers,
    commands = self.hooks.commands,
    on_init = function(client)
      -- It completes only in the chat file of editors with no plugin, and would take 'omnifunc' in every buffer.
      client.server_capabilities.completionProvider = nil
      -- Its findings come while the user is in the prompt, in Insert mode. Neovim would hold them back.
      vim.diagnostic.config({ update_in_insert = true }, vim.lsp.diagnostic.get_namespace(client.id))
      vim.schedule(function()
        started(self:adopt(client))
      end)
    end,
    on_exit = vim.schedule_wrap(function(code, signal, id)
      local how = signal ~= 0 and "signal " .. signal or "exit code " .. code
      local failure = ("The server stopped (%s). Its output is in %s."):format(how, vim.lsp.log.get_filename())
      started(nil, failure)
      if self.client and self.client.id == id then
        self:on_exit((code ~= 0 or signal ~= 0) and failure or nil)
      end
    end),
  }
end

---@package
---@param failure string?
function Connection:on_exit(failure)
  local pending, stopped = self.pending, self.stopped
  self.client, self.pending, self.stopped = nil, {}, nil
  if vim.v.exiting ~= vim.NIL then
    return
  end
  for done in pairs(pending) do
    done({ message = "The server has stopped." })
  end
  self.hooks.exited(not stopped and failure or nil)
  if stopped then
    stopped()
  end
end

return Connection
