-- Applies a unified diff to a file's lines, to get the two sides of a preview.

local text = require("zagent.text")

local api = vim.api

local M = {}

---@class zagent.Hunk
---@field start integer The first old line, counted from 1.
---@field old string[]
---@field new string[]

---@param diff string
---@return zagent.Hunk[]
local function hunks_of(diff)
  local hunks = {}
  for _, line in ipairs(text.lines(diff)) do
    local start, count = line:match("^@@ %-(%d+),?(%d*)")
    local hunk, mark = hunks[#hunks], line:sub(1, 1)
    if start then
      table.insert(hunks, { start = tonumber(start) + (count == "0" and 1 or 0), old = {}, new = {} })
    elseif hunk then
      if mark == " " or mark == "-" then
        table.insert(hunk.old, line:sub(2))
      end
      if mark == " " or mark == "+" then
        table.insert(hunk.new, line:sub(2))
      end
    end
  end
  return hunks
end

--- The whole file before and after, or only the hunks if the file has moved on since the diff was made.
---@param diff string
---@param lines string[]
---@return string[] before
---@return string[] after
function M.sides(diff, lines)
  local after, old, new, at, fits = {}, {}, {}, 1, true
  for _, hunk in ipairs(hunks_of(diff)) do
    fits = fits and vim.deep_equal(hunk.old, vim.list_slice(lines, hunk.start, hunk.start + #hunk.old - 1))
    vim.list_extend(vim.list_extend(after, lines, at, hunk.start - 1), hunk.new)
    vim.list_extend(old, hunk.old)
    vim.list_extend(new, hunk.new)
    at = hunk.start + #hunk.old
  end
  if fits then
    return lines, vim.list_extend(after, lines, at)
  end
  return old, new
end

---@param path string
---@return string[]
function M.current_lines(path)
  if vim.fn.bufloaded(path) == 1 then
    return api.nvim_buf_get_lines(vim.fn.bufadd(path), 0, -1, true)
  end
  return vim.fn.filereadable(path) == 1
      and vim.tbl_map(function(line)
        return (line:gsub("\n", "\0"))
      end, vim.fn.readfile(path))
    or {}
end

return M
