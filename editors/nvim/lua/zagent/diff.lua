-- Shows a change side by side, in Neovim's diff mode and a tab page of its own. Neither side is the real file.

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

---@class zagent.Diff
---@field buffers integer[]
---@field close fun() A user who is in its tab page goes back to where they were. Any other stays put.

---@param path string
---@param before string[]
---@param after string[]
---@param hints string For the window bar.
---@return zagent.Diff
function M.open(path, before, after, hints)
  local buffers, origin = {}, api.nvim_get_current_tabpage()
  local function close()
    local windows = vim.iter(vim.tbl_map(vim.fn.win_findbuf, buffers)):flatten():totable()
    if vim.list_contains(windows, api.nvim_get_current_win()) then
      pcall(api.nvim_set_current_tabpage, origin)
    end
    for _, window in ipairs(windows) do
      pcall(api.nvim_win_close, window, true)
    end
  end
  for index, lines in ipairs({ before, after }) do
    local buffer = api.nvim_create_buf(false, true)
    buffers[index] = buffer
    api.nvim_buf_set_lines(buffer, 0, -1, true, lines)
    vim.bo[buffer].modifiable, vim.bo[buffer].bufhidden = false, "wipe"
    pcall(
      api.nvim_buf_set_name,
      buffer,
      ("zagent://%s/%s"):format(index == 1 and "before" or "after", vim.fs.basename(path))
    )
    vim.cmd((index == 1 and "tab" or "rightbelow vertical") .. " sbuffer " .. buffer)
    vim.bo[buffer].filetype = vim.filetype.match({ filename = path }) or ""
    vim.wo[0][0].winbar = index == 1 and " Before" or " After %=" .. hints
    vim.cmd.diffthis()
    vim.keymap.set("n", "q", close, { buffer = buffer, nowait = true, desc = "zagent: close the diff" })
    api.nvim_create_autocmd("BufWipeout", { buffer = buffer, callback = vim.schedule_wrap(close) })
  end
  return { buffers = buffers, close = close }
end

return M
