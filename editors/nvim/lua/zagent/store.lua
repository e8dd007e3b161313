-- Small private files that outlast Neovim, in one folder for each project under `stdpath("state")`.

local M = {}

---@param root string The project.
---@param name? string
---@return string
function M.path(root, name)
  local folder = vim.fs.joinpath(vim.fn.stdpath("state") --[[@as string]], "zagent", vim.fn.sha256(root):sub(1, 16))
  return name and vim.fs.joinpath(folder, (name:gsub("[^%w_.-]", "_"))) or folder
end

--- What the pattern captures in the name of each file that it matches.
---@param root string
---@param pattern string
---@return string[]
function M.find(root, pattern)
  local found, listing = {}, vim.uv.fs_scandir(M.path(root))
  local name = listing and vim.uv.fs_scandir_next(listing)
  while listing and name do
    found[#found + 1] = name:match(pattern)
    name = vim.uv.fs_scandir_next(listing)
  end
  return found
end

---@param path string
---@return string content Empty if there is no such file.
function M.read(path)
  local file = io.open(path, "rb")
  local content = file and file:read("*a")
  if file then
    file:close()
  end
  return content or ""
end

--- Replaces the file in one step. Empty content deletes it.
---@param path string
---@param content string
---@return boolean written
function M.write(path, content)
  if content == "" then
    os.remove(path)
    return true
  end
  pcall(vim.fn.mkdir, vim.fs.dirname(path), "p", "0700")
  local temporary = path .. ".tmp"
  local file = vim.uv.fs_open(temporary, "w", tonumber("600", 8))
  if not file then
    return false
  end
  local is_whole = vim.uv.fs_write(file, content) == #content
  vim.uv.fs_close(file)
  return is_whole and vim.uv.fs_rename(temporary, path) == true
end

return M
