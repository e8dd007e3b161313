-- The plugin's own buffers. They hold text from models and files, so none reads a modeline or reaches the disk.

local api = vim.api

local M = {}

---@param name string The buffer is `zagent://NAME`, and its file type `zagent-NAME`.
---@param previous integer The earlier buffer of that name, which is deleted.
---@param prepare fun(buffer: integer) Runs before the user's FileType autocommands, so that those win.
---@return integer
function M.create(name, previous, prepare)
  if api.nvim_buf_is_valid(previous) then
    api.nvim_buf_delete(previous, { force = true })
  end
  local buffer = api.nvim_create_buf(false, true)
  -- A restored Vim session can hold the name.
  pcall(api.nvim_buf_set_name, buffer, "zagent://" .. name)
  if name ~= "prompt" then
    vim.bo[buffer].undolevels, vim.bo[buffer].modifiable = -1, false
  end
  vim.bo[buffer].formatlistpat = name == "tray" and "^$" or [[^\s*\(\d\+\.\|[-*]\) ]]
  prepare(buffer)
  vim.bo[buffer].filetype = "zagent-" .. name
  return buffer
end

---@param buffer integer
---@param first integer
---@param last integer
---@param lines string[]
function M.write(buffer, first, last, lines)
  vim.bo[buffer].modifiable = true
  api.nvim_buf_set_lines(buffer, first, last, false, lines)
  vim.bo[buffer].modifiable = false
end

return M
