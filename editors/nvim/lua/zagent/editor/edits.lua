-- Applies the server's workspace edits. An edit lands on exactly the text that it was made for, or it is refused.
-- Neovim's own handler reports a stale edit as applied, and closes unsaved buffers when their file is deleted.

local Documents = require("zagent.editor.documents")
local paths = require("zagent.paths")
local typing = require("zagent.editor.typing")

local api = vim.api

local M = {}

--- Makes what follows an undo step of its own, even in the middle of the user's typing.
---@param buffer integer
local function close_undo_step(buffer)
  api.nvim_buf_call(buffer, function()
    api.nvim_command("noautocmd let &l:undolevels = &l:undolevels")
  end)
end

--- An autocommand, or the user's 'fileencodings', can make a buffer differ from the file that it has just read.
---@param buffer integer
---@return boolean
local function matches_disk(buffer)
  local file, line_end = io.open(api.nvim_buf_get_name(buffer), "rb"), Documents.LINE_ENDS[vim.bo[buffer].fileformat]
  if not file then
    return false
  end
  local saved = file:read("*a"):gsub("^\239\187\191", "")
  file:close()
  return saved == table.concat(api.nvim_buf_get_lines(buffer, 0, -1, true), line_end) .. line_end
end

---@param buffer integer
---@return string
local function last_line(buffer)
  return api.nvim_buf_get_lines(buffer, -2, -1, true)[1]
end

--- `vim.lsp.util.apply_text_edits` would drop the returns that a file with mixed line ends has within its lines.
---@param buffer integer
---@param edits lsp.TextEdit[] In order.
---@param encoding "utf-8"|"utf-16"|"utf-32"
local function splice(buffer, edits, encoding)
  local could_gain_newline = not vim.bo[buffer].endofline and last_line(buffer) ~= ""
  local function byte_position(position)
    local line = api.nvim_buf_get_lines(buffer, position.line, position.line + 1, true)[1]
    return position.line, vim.str_byteindex(line, encoding, position.character, false)
  end
  -- The protocol has a line after the final newline, and a buffer has none.
  local reaches_end = #edits > 0 and edits[#edits].range["end"].line >= api.nvim_buf_line_count(buffer)
  if reaches_end then
    api.nvim_buf_set_lines(buffer, -1, -1, true, { "" })
  end
  for text_edit in vim.iter(edits):rev() do
    local top, left = byte_position(text_edit.range.start)
    local bottom, right = byte_position(text_edit.range["end"])
    local new = vim.bo[buffer].fileformat == "unix" and text_edit.newText or text_edit.newText:gsub("\r\n?", "\n")
    api.nvim_buf_set_text(buffer, top, left, bottom, right, vim.split(new, "\n", { plain = true }))
  end
  if (reaches_end or could_gain_newline) and last_line(buffer) == "" then
    api.nvim_buf_set_lines(buffer, -2, -1, true, {})
    vim.bo[buffer].endofline = true
  elseif reaches_end then
    vim.bo[buffer].endofline, vim.bo[buffer].fixendofline = false, false
  end
end

---@param documents zagent.Documents
---@param change lsp.TextDocumentEdit
---@param encoding "utf-8"|"utf-16"|"utf-32"
---@param is_new boolean
local function edit(documents, change, encoding, is_new)
  local uri, version = change.textDocument.uri, change.textDocument.version
  local buffer = Documents.buffer_of(uri)
  -- An edit with no version is made for the text on disk.
  local loaded = api.nvim_buf_is_loaded(buffer)
  if version ~= (loaded and vim.lsp.util.buf_versions[buffer] or nil) then
    documents:attach(buffer)
    error("the buffer has changed", 0)
  end
  documents:load(uri)
  if not vim.bo[buffer].modifiable or vim.bo[buffer].readonly then
    error("the buffer is read-only", 0)
  end
  if not documents:is_attached(buffer) then
    error("the buffer is not an ordinary file", 0)
  end
  if not (loaded or is_new or matches_disk(buffer)) then
    error("the buffer differs from the file", 0)
  end
  close_undo_step(buffer)
  if is_new then
    -- This also replaces a template that an autocommand put in.
    local lines = vim.split(change.edits[1].newText:gsub("\n$", ""), "\n", { plain = true })
    api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
  else
    local had_final_newline = vim.bo[buffer].endofline
    typing.preserve(buffer, function()
      splice(buffer, change.edits, encoding)
    end)
    if vim.bo[buffer].endofline ~= had_final_newline then
      documents:send_whole(buffer)
    end
  end
  close_undo_step(buffer)
  vim.bo[buffer].buflisted = true
  documents.touched(buffer)
end

---@param path string
local function create(path)
  if vim.fn.bufloaded(path) == 1 then
    error("the file is open", 0)
  end
  vim.fn.mkdir(vim.fs.dirname(path), "p")
  vim.uv.fs_close(assert(vim.uv.fs_open(path, "wx", tonumber("666", 8))))
end

--- The buffers of this file or folder, each with its path relative to `path`.
---@param path string
---@return table<integer, string>
local function buffers_below(path)
  if vim.fn.getcmdwintype() ~= "" then
    error("no buffer can change its file while the command-line window is open", 0)
  end
  local real, found = vim.uv.fs_realpath(path) or path, {}
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    local name = api.nvim_buf_get_name(buffer)
    if Documents.names_file(buffer) then
      found[buffer] = paths.relative(real, vim.uv.fs_realpath(name) or name)
    end
  end
  return found
end

--- 'modified' stays set when a change is typed back by hand.
---@param buffer integer
---@return boolean
local function is_unsaved(buffer)
  if not vim.bo[buffer].modified then
    return false
  end
  local ok, saved = pcall(vim.fn.readfile, api.nvim_buf_get_name(buffer))
  return not (ok and vim.deep_equal(saved, api.nvim_buf_get_lines(buffer, 0, -1, true)))
end

--- Once the disk has changed the edit counts as made, whatever an autocommand says, or undo would not know of it.
---@param path string
local function delete(path)
  local buffers = vim.tbl_keys(buffers_below(path))
  if vim.iter(buffers):any(is_unsaved) then
    error("a buffer has unsaved changes", 0)
  end
  if vim.fn.delete(path, "rf") ~= 0 then
    error("it cannot be deleted", 0)
  end
  for _, buffer in ipairs(buffers) do
    -- Deleting a buffer would close its windows.
    for _, window in ipairs(vim.fn.win_findbuf(buffer)) do
      pcall(api.nvim_win_set_buf, window, api.nvim_create_buf(true, false))
    end
    pcall(api.nvim_buf_delete, buffer, { force = true })
  end
end

--- Like `delete`, it cannot fail once the disk has changed.
---@param path string
---@param new_path string
local function rename(path, new_path)
  local names = {}
  for buffer, below in pairs(buffers_below(path)) do
    local name = paths.absolute(below, new_path)
    if is_unsaved(buffer) or (vim.fn.bufloaded(name) == 1 and vim.fn.bufadd(name) ~= buffer) then
      error("a buffer has unsaved changes, or the new name is open", 0)
    end
    names[buffer] = api.nvim_buf_is_loaded(buffer) and name or nil
  end
  assert(vim.uv.fs_rename(path, new_path))
  for buffer, name in pairs(names) do
    local old_name = api.nvim_buf_get_name(buffer)
    pcall(api.nvim_buf_set_name, buffer, Documents.short_name(name))
    -- Reading it again keeps the undo history, and tells Neovim and other servers that this is the buffer's file.
    api.nvim_buf_call(buffer, function()
      pcall(api.nvim_command, "silent keepalt edit!")
    end)
    if vim.fn.bufadd(old_name) ~= buffer then
      pcall(api.nvim_buf_delete, vim.fn.bufadd(old_name), {})
    end
  end
end

---@param documents zagent.Documents
---@param params lsp.ApplyWorkspaceEditParams
---@param encoding "utf-8"|"utf-16"|"utf-32"
---@return lsp.ApplyWorkspaceEditResult
function M.apply(documents, params, encoding)
  local ok, failure = pcall(function()
    local created = {}
    for _, change in ipairs(params.edit.documentChanges) do
      if change.kind == "create" then
        create(vim.uri_to_fname(change.uri))
        created[change.uri] = true
      elseif change.kind == "delete" then
        delete(vim.uri_to_fname(change.uri))
      elseif change.kind == "rename" then
        rename(vim.uri_to_fname(change.oldUri), vim.uri_to_fname(change.newUri))
      else
        ---@cast change lsp.TextDocumentEdit
        edit(documents, change, encoding, created[change.textDocument.uri] == true)
      end
    end
  end)
  return { applied = ok, failureReason = not ok and tostring(failure) or nil }
end

return M
