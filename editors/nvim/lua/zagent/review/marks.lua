-- Draws unreviewed hunks in a file's buffer: a sign, a highlight, and the removed lines as virtual lines.
-- They are extmarks, so they follow the user's typing at no cost until the server sends the next list.

local text = require("zagent.text")

local api = vim.api

local M = {}

local MAX_REMOVED_LINES = 500
--- Carries a removed line's background to the edge of the window.
local PADDING = (" "):rep(300)

local namespace = api.nvim_create_namespace("zagent.review")

--- The first and last row that stand for a hunk. Lines that were only removed have the row after them.
---@param buffer integer
---@param hunk zagent.ReviewHunk
---@return integer first Counted from 0.
---@return integer last
function M.rows(buffer, hunk)
  local final = api.nvim_buf_line_count(buffer) - 1
  local first = math.min(hunk.range.start.line, final)
  return first, math.max(first, math.min(hunk.range["end"].line - 1, final))
end

---@param hunk zagent.ReviewHunk
---@return [string, string][][]
local function virtual_lines(hunk)
  if hunk.summary then
    return { { { hunk.summary, "ZagentMuted" } } }
  end
  local removed, lines = vim.split(hunk.before, "\n", { plain = true }), {}
  for index = 1, math.min(#removed - 1, MAX_REMOVED_LINES) do
    local line = removed[index]:sub(1, 1000):gsub("%z", "^@")
    lines[index] = { { line .. PADDING, "ZagentHunkRemoved" } }
  end
  if #removed - 1 > #lines then
    table.insert(lines, { { ("[%d more removed lines]"):format(#removed - 1 - #lines), "ZagentMuted" } })
  end
  return lines
end

--- Neovim keeps virtual lines above the first line out of sight until the window is scrolled to them.
---@param buffer integer
function M.reveal_top(buffer)
  local mark = api.nvim_buf_get_extmarks(buffer, namespace, 0, { 0, -1 }, { details = true, limit = 1 })[1]
  local lines = mark and mark[4].virt_lines_above and mark[4].virt_lines or {}
  for _, window in ipairs(#lines > 0 and vim.fn.win_findbuf(buffer) or {}) do
    api.nvim_win_call(window, function()
      if vim.fn.line("w0") == 1 then
        vim.fn.winrestview({ topfill = math.min(#lines, vim.fn.winheight(0) - vim.fn.line(".")) })
      end
    end)
  end
end

---@param buffer integer
---@param hunks zagent.ReviewHunk[]
function M.draw(buffer, hunks)
  api.nvim_buf_clear_namespace(buffer, namespace, 0, -1)
  for index, hunk in ipairs(hunks) do
    local first, last = M.rows(buffer, hunk)
    local sign, group = "~", "ZagentChanged"
    if hunk.before == "" and hunk.after ~= "" then
      sign, group = "+", "ZagentAdded"
    elseif hunk.before ~= "" and hunk.after == "" then
      sign, group = "-", "ZagentRemoved"
    end
    api.nvim_buf_set_extmark(buffer, namespace, first, 0, {
      id = index,
      end_row = last,
      end_right_gravity = true,
      sign_text = sign,
      sign_hl_group = group,
      line_hl_group = hunk.after ~= "" and "ZagentHunkAdded" or nil,
      virt_lines = not hunk.is_covered and virtual_lines(hunk) or nil,
      virt_lines_above = first == hunk.range.start.line,
    })
  end
  M.reveal_top(buffer)
end

---@param buffer integer
---@param row integer
---@return integer? index Of the first hunk on that row, in the list that was drawn.
function M.at(buffer, row)
  local index
  for _, mark in ipairs(api.nvim_buf_get_extmarks(buffer, namespace, { row, 0 }, { row, -1 }, { overlap = true })) do
    index = math.min(mark[1], index or mark[1])
  end
  return index
end

--- One line about a hunk, for the quickfix list.
---@param hunk zagent.ReviewHunk
---@return string
function M.describe(hunk)
  local _, added = hunk.after:gsub("\n", "")
  local _, removed = hunk.before:gsub("\n", "")
  local first_line = (hunk.after .. hunk.before):match("%S[^\n]*") or ""
  return hunk.summary or ("+%d -%d  %s"):format(added, removed, text.truncate(first_line, 120))
end

return M
