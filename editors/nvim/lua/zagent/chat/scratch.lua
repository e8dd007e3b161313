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

--- Replaces the rows from `first` up to `last`, counted from 0. Lines come and go before the last of these rows, so a
--- fold that ends there is resized and stays open or closed. `nvim_buf_set_lines` would misplace manual folds.
---@param buffer integer
---@param first integer
---@param last integer
---@param lines string[]
function M.write(buffer, first, last, lines)
  -- Vim's functions take a NUL as a newline.
  lines = vim.tbl_map(function(line)
    return line:find("\0", 1, true) and line:gsub("%z", "\n") or line
  end, lines)
  local final = last > first and table.remove(lines) or nil
  local stop = final and last - 1 or last
  local overlap = math.min(#lines, stop - first)
  vim.bo[buffer].modifiable = true
  if final then
    vim.fn.setbufline(buffer, last, final)
  end
  vim.fn.setbufline(buffer, first + 1, vim.list_slice(lines, 1, overlap))
  if #lines > overlap then
    -- In Insert mode a single new line would join the fold next to it, so one more is added and deleted.
    ---@diagnostic disable-next-line: param-type-mismatch
    vim.fn.appendbufline(buffer, stop, vim.list_extend(vim.list_slice(lines, overlap + 1), { "" }))
    vim.fn.deletebufline(buffer, first + #lines + 1)
  elseif stop > first + overlap then
    vim.fn.deletebufline(buffer, first + overlap + 1, stop)
  end
  vim.bo[buffer].modifiable = false
end

return M
