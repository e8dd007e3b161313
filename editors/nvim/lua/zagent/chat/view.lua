-- Shows a transcript in a buffer. Changes are gathered and drawn in slices of a few milliseconds, so that a fast
-- stream or a long history never holds up the keyboard.

local Markdown = require("zagent.chat.markdown")
local scratch = require("zagent.chat.scratch")
local task = require("zagent.task")

local api = vim.api

local FRAME_MS = 30
local SLICE_NS = 3e6
local DIFF_GROUPS = { ["+"] = "ZagentAdded", ["-"] = "ZagentRemoved", ["@"] = "ZagentMuted" }

---@class zagent.Drawn Where a block is in the buffer.
---@field block zagent.Block
---@field row integer Counted from 0.
---@field head integer The lines before its body.
---@field height integer
---@field stale? integer The first line of its body to draw again; 0 for the whole block.
---@field markdown? zagent.Markdown

---@class zagent.View
---@field buffer integer
---@field package transcript zagent.Transcript
---@field package drawn zagent.Drawn[]
---@field package index table<zagent.Block, integer>
---@field package first_stale integer
---@field package namespace integer
---@field package draw_soon fun()
---@field package prepare fun(buffer: integer)
local View = {}
View.__index = View

---@param transcript zagent.Transcript
---@param prepare fun(buffer: integer)
---@return zagent.View
function View.new(transcript, prepare)
  local self = setmetatable({ transcript = transcript, buffer = -1, prepare = prepare }, View)
  self.namespace = api.nvim_create_namespace("zagent.chat")
  self.draw_soon = task.throttled(FRAME_MS, function()
    self:draw()
  end)
  transcript.changed = function(block, first_line)
    self:note(block, first_line)
  end
  self:reset()
  self:decorate()
  -- Compiling the queries takes longer than a frame, so it is done before anything streams.
  Markdown.new({ "*warm*" }):spans(1, true)
  return self
end

--- The buffer, made again from the transcript if the user has deleted it.
---@return integer
function View:ensure()
  if not api.nvim_buf_is_loaded(self.buffer) then
    self.buffer = scratch.create("chat", self.buffer, self.prepare)
    self:reset()
  end
  return self.buffer
end

---@package
function View:reset()
  self.drawn, self.index, self.first_stale = {}, {}, 1
  if api.nvim_buf_is_loaded(self.buffer) then
    api.nvim_buf_clear_namespace(self.buffer, self.namespace, 0, -1)
    scratch.write(self.buffer, 0, -1, {})
  end
  self.draw_soon()
end

---@package
---@param block zagent.Block?
---@param first_line integer?
function View:note(block, first_line)
  if not block then
    return self:reset()
  end
  local index = self.index[block]
  if index then
    local drawn = self.drawn[index]
    -- A fold is made anew with all its lines.
    drawn.stale = math.min(drawn.stale or math.huge, not block.folded and first_line or 0)
    self.first_stale = math.min(self.first_stale, index)
  end
  self.draw_soon()
end

---@param window integer
---@param drawn zagent.Drawn
---@param open boolean
local function fold(window, drawn, open)
  if drawn.block.folded and drawn.height > drawn.head then
    local range = ("%d,%d"):format(drawn.row + drawn.head, drawn.row + drawn.height)
    api.nvim_win_call(window, function()
      pcall(api.nvim_command, range .. "fold" .. (open and " | " .. range .. "foldopen" or ""))
    end)
  end
end

--- Deletes a block's fold. One that stayed would nest in the next, and Neovim misdraws deeply nested folds.
---@param window integer
---@param drawn zagent.Drawn
---@return boolean was_open
local function unfold(window, drawn)
  return api.nvim_win_call(window, function()
    local title, position = drawn.row + drawn.head, vim.fn.winsaveview()
    local was_open = vim.fn.foldlevel(title) > 0 and vim.fn.foldclosed(title) == -1
    api.nvim_command(("silent! noautocmd keepjumps %dnormal! zD"):format(title))
    vim.fn.winrestview(position)
    return was_open
  end)
end

--- Folds belong to a window, so a new one needs them all.
---@param window integer
function View:show_in(window)
  api.nvim_win_call(window, function()
    api.nvim_command("silent! normal! zE")
  end)
  for _, drawn in ipairs(self.drawn) do
    fold(window, drawn, false)
  end
  self:scroll_to_end(window)
end

--- The buffer ends with a blank line. A window whose cursor is on it follows the stream.
---@param window integer
---@return boolean
function View:is_following(window)
  return api.nvim_win_get_cursor(window)[1] == api.nvim_buf_line_count(self.buffer)
end

---@param window integer
function View:scroll_to_end(window)
  -- Coming from the top, Neovim leaves no empty rows below the last line.
  api.nvim_win_call(window, function()
    vim.fn.winrestview({ topline = 1, skipcol = 0 })
  end)
  api.nvim_win_set_cursor(window, { api.nvim_buf_line_count(self.buffer), 0 })
end

---@package
---@param drawn zagent.Drawn
---@param windows integer[]
function View:draw_block(drawn, windows)
  local block, first, open = drawn.block, drawn.stale or 0, {}
  for _, window in ipairs(block.folded and drawn.height > drawn.head and windows or {}) do
    open[window] = unfold(window, drawn)
  end
  local lines, kept = {}, first > 0 and math.min(drawn.head + first - 1, drawn.height) or 0
  if first == 0 then
    vim.list_extend(lines, block.spaced and { "" } or {})
    vim.list_extend(lines, { block.title })
    drawn.head, drawn.markdown = #lines, block.style == "markdown" and Markdown.new(block.lines) or nil
  elseif drawn.markdown then
    drawn.markdown:forget(first)
  end
  vim.list_extend(lines, block.lines, math.max(kept - drawn.head + 1, 1))
  scratch.write(self.buffer, drawn.row + kept, drawn.row + drawn.height, lines)
  drawn.height, drawn.stale = kept + #lines, nil
  if block.bar and drawn.height > (block.spaced and 1 or 0) then
    local bar = { end_row = drawn.row + drawn.height - 1, sign_text = "▌", sign_hl_group = block.bar }
    api.nvim_buf_set_extmark(self.buffer, self.namespace, drawn.row + (block.spaced and 1 or 0), 0, bar)
  end
  for _, window in ipairs(windows) do
    fold(window, drawn, open[window] == true)
  end
end

---@package
function View:draw()
  if not api.nvim_buf_is_loaded(self.buffer) then
    return
  end
  local blocks, windows = self.transcript.blocks, vim.fn.win_findbuf(self.buffer)
  local following = vim.tbl_filter(function(window)
    return self:is_following(window)
  end, windows)
  local deadline, index = vim.uv.hrtime() + SLICE_NS, self.first_stale
  -- Blocks that are in the buffer already are all visited, since their rows may have moved.
  while index <= #self.drawn or (index <= #blocks and vim.uv.hrtime() < deadline) do
    local drawn, above = self.drawn[index], self.drawn[index - 1]
    if not drawn then
      drawn = { block = blocks[index], row = 0, head = 0, height = 0, stale = 0 }
      self.drawn[index], self.index[drawn.block] = drawn, index
    end
    drawn.row = above and above.row + above.height or 0
    if drawn.stale then
      self:draw_block(drawn, windows)
    end
    index = index + 1
  end
  self.first_stale = index
  for _, window in ipairs(following) do
    self:scroll_to_end(window)
  end
  if index <= #blocks then
    vim.defer_fn(function()
      self:draw()
    end, 1)
  end
end

---@package
---@param row integer
---@return zagent.Drawn?
function View:at(row)
  local low, high = 1, #self.drawn
  while low <= high do
    local middle = math.floor((low + high) / 2)
    local drawn = self.drawn[middle]
    if row < drawn.row then
      high = middle - 1
    elseif row >= drawn.row + drawn.height then
      low = middle + 1
    else
      return drawn
    end
  end
end

--- The highlight of a whole line of a diff.
---@param line string
---@return string?
function View.diff_group(line)
  return (line:find("^%+%+%+ [b/]") or line:find("^%-%-%- [a/]")) and "ZagentMuted" or DIFF_GROUPS[line:sub(1, 1)]
end

--- Only lines on the screen are highlighted. What does not fit in one redraw's slice is left for the next.
---@package
function View:decorate()
  local namespace, deadline = self.namespace, 0
  local redraw_soon = task.throttled(FRAME_MS, function()
    if api.nvim_buf_is_loaded(self.buffer) then
      -- Neovim redraws the lines of a highlight that comes and goes.
      local everything = { end_row = api.nvim_buf_line_count(self.buffer), hl_group = "Normal" }
      api.nvim_buf_del_extmark(
        self.buffer,
        namespace,
        api.nvim_buf_set_extmark(self.buffer, namespace, 0, 0, everything)
      )
    end
  end)
  api.nvim_set_decoration_provider(namespace, {
    on_win = function(_, _, buffer)
      deadline = vim.uv.hrtime() + SLICE_NS
      return buffer == self.buffer
    end,
    on_line = function(_, _, buffer, row)
      local drawn = self:at(row)
      if not drawn then
        return
      end
      local block, index = drawn.block, row - drawn.row - drawn.head + 1
      local line, group = block.lines[index], index == 0 and block.group or nil
      if line and drawn.markdown then
        local spans = drawn.markdown:spans(index, vim.uv.hrtime() < deadline)
        for _, span in ipairs(spans or {}) do
          local mark =
            { end_col = span.last, hl_group = span.group, conceal = span.conceal, ephemeral = true, strict = false }
          api.nvim_buf_set_extmark(buffer, namespace, row, span.first, mark)
        end
        if not spans then
          redraw_soon()
        end
      elseif line then
        group = block.style ~= "diff" and block.style or View.diff_group(line)
      end
      if group then
        api.nvim_buf_set_extmark(buffer, namespace, row, 0, { end_row = row + 1, hl_group = group, ephemeral = true })
      end
    end,
  })
end

return View
