-- Pure functions on file names. `vim.fs` would read the `$` of a name such as `$LANG.tsx` as a variable.

local M = {}

---@param path string
---@param folder? string What it is relative to, if not the current directory.
---@return string
function M.absolute(path, folder)
  local is_absolute = vim.fn.isabsolutepath(path) == 1
  local joined = folder and not is_absolute and vim.fs.joinpath(folder, path) or path
  return vim.fs.normalize(vim.fs.abspath(joined), { expand_env = false })
end

--- `path` relative to `folder`: "." for the folder itself, and nil if it is outside.
---@param folder string
---@param path string
---@return string?
function M.relative(folder, path)
  folder, path = M.absolute(folder), M.absolute(path, folder)
  local prefix = folder:gsub("/?$", "/", 1)
  return path == folder and "." or vim.startswith(path, prefix) and path:sub(#prefix + 1) or nil
end

--- The path as the user and the model see it: relative if it is inside `root`.
---@param root string
---@param path string
---@return string
function M.display(root, path)
  return M.relative(root, path) or path
end

--- The first few paths, for a message.
---@param root string
---@param list string[]
---@return string
function M.display_all(root, list)
  local names = vim.tbl_map(function(path)
    return M.display(root, path)
  end, vim.list_slice(list, 1, 3))
  return table.concat(names, ", ") .. (#list > #names and (" and %d more"):format(#list - #names) or "")
end

return M
