-- Keeps every file buffer attached to the server, and saves and reloads buffers for it. It never shows a prompt.

local api = vim.api

local MAX_BUFFER_BYTES = 16 * 1024 * 1024

---@class zagent.Documents
---@field package connection zagent.Connection
---@field touched fun(buffer: integer) Called when the agent loads or changes a buffer.
local Documents = {}
Documents.__index = Documents

Documents.LINE_ENDS = { unix = "\n", dos = "\r\n", mac = "\r" }

---@param buffer integer
---@return boolean
function Documents.names_file(buffer)
  return vim.bo[buffer].buftype == ""
    and api.nvim_buf_get_name(buffer) ~= ""
    and vim.startswith(vim.uri_from_bufnr(buffer), "file://")
end

--- Whether the buffer is one that is attached to the server: a loaded file that is not too large.
---@param buffer integer
---@return boolean
function Documents.is_file(buffer)
  return api.nvim_buf_is_loaded(buffer)
    and Documents.names_file(buffer)
    and api.nvim_buf_get_offset(buffer, api.nvim_buf_line_count(buffer)) <= MAX_BUFFER_BYTES
end

--- The server reads only the lines of a range, so columns are not converted between encodings.
---@param first integer Counted from 0.
---@param last integer
---@return lsp.Range
function Documents.line_range(first, last)
  return { start = { line = first, character = 0 }, ["end"] = { line = last, character = 0 } }
end

--- The file's buffer. A new one gets a name relative to the current directory.
---@param uri string
---@return integer
function Documents.buffer_of(uri)
  return vim.fn.bufadd(Documents.short_name(vim.uri_to_fname(uri)))
end

---@param path string
---@return string
function Documents.short_name(path)
  local name = vim.fn.fnamemodify(path, ":.")
  return name:find("^[%w_.]") and name or path
end

---@param connection zagent.Connection
---@param group integer
---@param touched fun(buffer: integer)
---@return zagent.Documents
function Documents.new(connection, group, touched)
  local self = setmetatable({ connection = connection, touched = touched }, Documents)
  api.nvim_create_autocmd({ "BufReadPost", "BufNewFile", "BufFilePost", "BufWritePost", "BufEnter" }, {
    group = group,
    callback = function(event)
      if event.event == "BufReadPost" and self:is_attached(event.buf) then
        -- Neovim would announce the reloaded text under the old version, and an edit to the old text would pass.
        vim.lsp.util.buf_versions[event.buf] = api.nvim_buf_get_changedtick(event.buf)
      end
      self:attach(event.buf)
    end,
  })
  api.nvim_create_autocmd("BufFilePre", {
    group = group,
    callback = function(event)
      if self:is_attached(event.buf) then
        vim.lsp.buf_detach_client(event.buf, connection.client.id)
      end
    end,
  })
  return self
end

---@param buffer integer
---@return boolean
function Documents:is_attached(buffer)
  local client = self.connection.client
  return client ~= nil and vim.lsp.buf_is_attached(buffer, client.id)
end

---@param buffer integer
function Documents:attach(buffer)
  if self.connection.client and not self:is_attached(buffer) and Documents.is_file(buffer) then
    vim.lsp.buf_attach_client(buffer, self.connection.client.id)
  end
end

function Documents:attach_all()
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    -- The server would take a buffer that is older than its file for unsaved text.
    self:reload(buffer)
    self:attach(buffer)
  end
end

--- Neovim reports changes to lines only, so a change to 'endofline' has to be sent as the whole text.
---@param buffer integer
function Documents:send_whole(buffer)
  local client, line_end = assert(self.connection.client, "no server"), Documents.LINE_ENDS[vim.bo[buffer].fileformat]
  local text = table.concat(api.nvim_buf_get_lines(buffer, 0, -1, true), line_end)
  -- Any other notification first sends the changes that Neovim is holding back. Servers ignore unknown `$/` ones.
  ---@diagnostic disable-next-line: param-type-mismatch
  client:notify("$/zagent/flush", vim.empty_dict())
  client:notify("textDocument/didChange", {
    textDocument = { uri = vim.uri_from_bufnr(buffer), version = vim.lsp.util.buf_versions[buffer] },
    contentChanges = { { text = text .. (vim.bo[buffer].endofline and line_end or "") } },
  })
end

--- The file's buffer, loaded without a window if need be.
---@param uri string
---@return integer
function Documents:load(uri)
  local buffer = Documents.buffer_of(uri)
  if not api.nvim_buf_is_loaded(buffer) then
    local shortmess = vim.o.shortmess
    vim.opt.shortmess:append("AF")
    -- A fault in someone's autocommand does not stop the file from loading.
    local _, failure = pcall(vim.fn.bufload, buffer)
    vim.o.shortmess = shortmess
    if not api.nvim_buf_is_loaded(buffer) then
      error(failure, 0)
    end
    self.touched(buffer)
  end
  self:attach(buffer)
  return buffer
end

---@param uri string
---@return boolean saved
function Documents:save(uri)
  local buffer = vim.uri_to_bufnr(uri)
  if not Documents.is_file(buffer) or vim.bo[buffer].readonly then
    return false
  end
  api.nvim_buf_call(buffer, function()
    -- The server has compared the disk's text. Without the bang, a mere `touch` would raise a prompt.
    pcall(api.nvim_command, "silent lockmarks write! ++p")
  end)
  return not vim.bo[buffer].modified
end

---@param buffer integer
---@return boolean reloaded
function Documents:reload(buffer)
  if not Documents.is_file(buffer) or vim.bo[buffer].modified or not vim.uv.fs_stat(api.nvim_buf_get_name(buffer)) then
    return false
  end
  local tick = api.nvim_buf_get_changedtick(buffer)
  local answer = api.nvim_create_autocmd("FileChangedShell", { buffer = buffer, command = "let v:fcs_choice = 'edit'" })
  -- `:checktime` only warns of a file that was created after its buffer.
  local is_empty = api.nvim_buf_line_count(buffer) == 1 and api.nvim_buf_get_lines(buffer, 0, 1, true)[1] == ""
  local ok
  if is_empty then
    ok = pcall(api.nvim_buf_call, buffer, function()
      api.nvim_command("silent keepalt edit")
    end)
  else
    ok = pcall(api.nvim_command, "silent checktime " .. buffer)
  end
  pcall(api.nvim_del_autocmd, answer)
  if api.nvim_buf_get_changedtick(buffer) ~= tick then
    self.touched(buffer)
  end
  return ok
end

return Documents
