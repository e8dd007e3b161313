-- Opens files from the panel. Its windows keep their buffers ('winfixbuf'), so a file goes to one of the user's.

local Documents = require("zagent.editor.documents")
local paths = require("zagent.paths")

local api = vim.api

local M = {}

--- The current window if it can show a file, else the previous one, else any other, else a new one.
---@return integer
local function file_window()
  local windows = { api.nvim_get_current_win(), vim.fn.win_getid(vim.fn.winnr("#")) }
  for _, window in ipairs(vim.list_extend(windows, api.nvim_tabpage_list_wins(0))) do
    local is_split = window ~= 0 and api.nvim_win_get_config(window).relative == ""
    if is_split and not vim.wo[window].winfixbuf and vim.bo[api.nvim_win_get_buf(window)].buftype == "" then
      return window
    end
  end
  local panel_is_left = api.nvim_win_get_position(0)[2] == 0 and api.nvim_win_get_width(0) < vim.o.columns
  vim.cmd(panel_is_left and "botright vnew" or "topleft vnew")
  -- A new window copies the options of the one that it was split from.
  vim.cmd("setlocal winbar< statusline< statuscolumn< winhighlight<")
  return api.nvim_get_current_win()
end

function M.to_file_window()
  api.nvim_set_current_win(file_window())
end

---@param path string Absolute.
---@param line? integer Counted from 1.
function M.open(path, line)
  M.to_file_window()
  vim.cmd("normal! m'")
  local buffer = Documents.buffer_of(vim.uri_from_fname(path))
  vim.bo[buffer].buflisted = true
  vim.cmd.buffer({ buffer, mods = { hide = true } })
  if line then
    api.nvim_win_set_cursor(0, { math.max(1, math.min(line, api.nvim_buf_line_count(0))), 0 })
    vim.cmd("normal! ^zv")
  end
end

--- The file that is named at the cursor, with the line that follows as `:12`, `#L12` or `, line 12`.
---@param root string What a relative name is relative to.
---@return { path: string, line?: integer }?
function M.under_cursor(root)
  local text, column = api.nvim_get_current_line(), api.nvim_win_get_cursor(0)[2] + 1
  for _, pattern in ipairs({ '()"([^"]+)"()', "()`([^`]+)`()", "()(%S+)()", "()([^%s()%[%]<>]+)()" }) do
    for first, word, after in text:gmatch(pattern) do
      if first <= column and column < after then
        word = word:gsub("^[@*`'\"(]+", ""):gsub("[*`'\").,;:!?]+$", "")
        local name, line = word:match("^(.-)[:#]L?(%d+)")
        local path = paths.absolute(name or word, root)
        if vim.fn.filereadable(path) == 1 or vim.fn.bufloaded(path) == 1 then
          return { path = path, line = tonumber(line or text:match("^,? line (%d+)", after)) }
        end
      end
    end
  end
end

return M
