-- Preserves the user's selection and completion while their buffer is changed. Neovim moves the cursor with the text,
-- but neither the start of a completion nor the other end of a selection, so the next key would replace other lines.

local api = vim.api

local M = {}

--- Completing with no matches ends the completion under way, and keeps its text.
local function end_completion()
  vim.fn.complete(vim.fn.col("."), {})
end

---@param row integer Counted from 0.
---@param column integer
local function move_other_end(row, column)
  local view, toggle = vim.fn.winsaveview(), vim.fn.mode():find("^[sS\19]") and vim.keycode("<C-g>") or ""
  api.nvim_command("noautocmd normal! " .. toggle .. "o")
  api.nvim_win_set_cursor(0, { math.min(row + 1, api.nvim_buf_line_count(0)), column })
  api.nvim_command("noautocmd normal! o" .. toggle)
  vim.fn.winrestview(view)
end

---@param buffer integer
---@param change fun()
function M.preserve(buffer, change)
  local mode = buffer == api.nvim_get_current_buf() and vim.fn.mode(1) or ""
  if mode:find("^[iR]v?c") then
    end_completion()
    change()
    end_completion()
  elseif mode:find("^[vV\22sS\19]") then
    local namespace, other_end = api.nvim_create_namespace("zagent.typing"), vim.fn.getpos("v")
    api.nvim_buf_set_extmark(buffer, namespace, other_end[2] - 1, other_end[3] - 1, { id = 1, strict = false })
    change()
    move_other_end(unpack(api.nvim_buf_get_extmark_by_id(buffer, namespace, 1, {})))
  else
    change()
  end
end

return M
