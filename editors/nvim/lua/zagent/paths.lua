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

--- The way from `folder` to `path`: "." for the folder itself, and nil for what is outside it.
---@param folder string
---@param path string
---@return string?
function M.below(folder, path)
  folder, path = M.absolute(folder), M.absolute(path, folder)
  local prefix = folder:gsub("/?$", "/", 1)
  return path == folder and "." or vim.startswith(path, prefix) and path:sub(#prefix + 1) or nil
end

--- As the user and the model are shown it.
---@param root string
---@param path string
---@return string
function M.name(root, path)
  return M.below(root, path) or path
end

return M
