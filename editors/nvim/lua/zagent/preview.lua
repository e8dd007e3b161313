-- Opens a diff or a plan in a tab page of its own. None of the buffers is a real file.

local text = require("zagent.text")

local api = vim.api

local M = {}

---@class zagent.Preview
---@field buffers integer[]
---@field close fun() A user who is in its tab page goes back to where they were. Any other stays put.
---@field edited fun(): string? The plan's text, if the user has changed it.

--- Shows the buffers side by side in a new tab page.
---@param sides { name: string, lines: string[], filetype: string, winbar: string }[]
---@return integer[] buffers
---@return fun() close
local function open_tab(sides)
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
  for index, side in ipairs(sides) do
    local buffer = api.nvim_create_buf(false, true)
    buffers[index] = buffer
    vim.bo[buffer].undolevels = -1
    api.nvim_buf_set_lines(buffer, 0, -1, true, side.lines)
    vim.bo[buffer].undolevels = vim.go.undolevels
    pcall(api.nvim_buf_set_name, buffer, "zagent://" .. side.name)
    vim.cmd((index == 1 and "tab" or "rightbelow vertical") .. " sbuffer " .. buffer)
    vim.bo[buffer].filetype, vim.wo[0][0].winbar = side.filetype, side.winbar
    vim.keymap.set("n", "q", close, { buffer = buffer, nowait = true, desc = "zagent: close the tab page" })
  end
  return buffers, close
end

---@param path string
---@param before string[]
---@param after string[]
---@param title string
---@param hints string For the window bar.
---@return zagent.Preview
function M.diff(path, before, after, title, hints)
  local name, filetype = vim.fs.basename(path), vim.filetype.match({ filename = path }) or ""
  local buffers, close = open_tab({
    {
      name = "before/" .. name,
      lines = before,
      filetype = filetype,
      winbar = " Before: " .. title:gsub("%%", "%%%%"),
    },
    { name = "after/" .. name, lines = after, filetype = filetype, winbar = " After" .. hints .. "%<" },
  })
  for _, buffer in ipairs(buffers) do
    vim.bo[buffer].modifiable, vim.bo[buffer].bufhidden = false, "wipe"
    api.nvim_win_call(vim.fn.bufwinid(buffer), vim.cmd.diffthis)
    api.nvim_create_autocmd("BufWipeout", { buffer = buffer, callback = vim.schedule_wrap(close) })
  end
  return { buffers = buffers, close = close, edited = function() end }
end

--- The buffer outlives its tab page, so that edits are kept until the question is answered.
---@param plan string As the model wrote it.
---@param edited string? What the user has made of it so far.
---@param hints string For the window bar.
---@return zagent.Preview
function M.plan(plan, edited, hints)
  local winbar = hints .. "%<"
  local buffers, close_tab =
    open_tab({ { name = "plan.md", lines = text.lines(edited or plan), filetype = "markdown", winbar = winbar } })
  local buffer = buffers[1]
  vim.wo[0][0].wrap, vim.wo[0][0].linebreak = true, true
  -- `:write` does no harm, and the buffer never stands in the way of quitting.
  vim.bo[buffer].buftype, vim.bo[buffer].modified = "acwrite", false
  api.nvim_create_autocmd({ "BufWriteCmd", "BufModifiedSet" }, { buffer = buffer, command = "setlocal nomodified" })
  return {
    buffers = buffers,
    close = function()
      close_tab()
      pcall(api.nvim_buf_delete, buffer, { force = true })
    end,
    edited = function()
      local lines = api.nvim_buf_is_loaded(buffer) and api.nvim_buf_get_lines(buffer, 0, -1, true)
      return lines and not vim.deep_equal(lines, text.lines(plan)) and table.concat(lines, "\n") or nil
    end,
  }
end

return M
