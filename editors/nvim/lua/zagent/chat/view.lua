-- Draws the transcript's items in the chat buffer. Changes are gathered and drawn in slices of a few milliseconds, so
-- that a fast stream or a long history never holds up the keyboard.

local Markdown = require("zagent.chat.markdown")
local blocks = require("zagent.chat.blocks")
local scratch = require("zagent.chat.scratch")
local task = require("zagent.task")

local api = vim.api

local FRAME_MS = 30
local SLICE_NS = 3e6
local DIFF_GROUPS = { ["+"] = "ZagentAdded", ["-"] = "ZagentRemoved", ["@"] = "ZagentMuted" }
local SPEAKER_GROUPS = { You = "ZagentUser", zagent = "ZagentAgent" }

---@class zagent.Drawn An item as the buffer shows it.
---@field item zagent.Item
---@field text? string The item's text when it was drawn.
---@field block zagent.Block
---@field row integer Counted from 0.
---@field head string[] The lines before the block's own: a gap, the speaker's name and the title, each if there is one.
---@field height integer
---@field speaker? string Who has spoken last, up to here.
---@field last_block? zagent.Block The last one that has any lines, up to here.
---@field heading? integer The position in `head` of the speaker's name.
---@field has_fold? boolean
---@field bar? integer The id of its extmark in the gutter, where no reply can draw.
---@field markdown? zagent.Markdown

---@class zagent.View
---@field buffer integer
---@field package items zagent.Items
---@field package drawn zagent.Drawn[]
---@field package first_stale integer
---@field package namespace integer
---@field package draw_soon fun()
---@field package prepare fun(buffer: integer)
local View = {}
View.__index = View

---@param items zagent.Items
---@param prepare fun(buffer: integer)
---@return zagent.View
function View.new(items, prepare)
  local self = setmetatable({ items = items, buffer = -1, prepare = prepare, drawn = {}, first_stale = 1 }, View)
  self.namespace = api.nvim_create_namespace("zagent.chat")
  self.draw_soon = task.throttled(FRAME_MS, function()
    self:draw()
  end)
  items.changed = function(index)
    self.first_stale = math.min(self.first_stale, index)
    self.draw_soon()
  end
  self:decorate()
  -- Compiling the queries takes longer than a frame, so it is done before anything streams.
  Markdown.new({ "*warm*" }):spans(1, true)
  return self
end

--- The buffer, made again from the items if the user has deleted it.
---@return integer
function View:ensure()
  if not api.nvim_buf_is_loaded(self.buffer) then
    self.buffer = scratch.create("chat", self.buffer, self.prepare)
    self.drawn, self.first_stale = {}, 1
    self.draw_soon()
  end
  return self.buffer
end

---@param block zagent.Block
---@return boolean
local function is_folded(block)
  return block.title ~= nil and #block.lines > 0 and not block.is_open
end

---@param window integer
---@param drawn zagent.Drawn
local function fold(window, drawn)
  if drawn.has_fold then
    api.nvim_win_call(window, function()
      pcall(api.nvim_command, ("%d,%dfold"):format(drawn.row + #drawn.head, drawn.row + drawn.height))
    end)
  end
end

--- Folds belong to a window, so a new one needs them all.
---@param window integer
function View:show_in(window)
  api.nvim_win_call(window, function()
    api.nvim_command("silent! normal! zE")
  end)
  for _, drawn in ipairs(self.drawn) do
    fold(window, drawn)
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

--- Deletes an item's lines, and with them its fold.
---@package
---@param drawn zagent.Drawn
function View:erase(drawn)
  if drawn.bar then
    api.nvim_buf_del_extmark(self.buffer, self.namespace, drawn.bar)
  end
  scratch.write(self.buffer, drawn.row, drawn.row + drawn.height, {})
  drawn.height, drawn.has_fold, drawn.bar = 0, false, nil
end

--- Writes an item's lines, except the first `kept`.
---@package
---@param drawn zagent.Drawn
---@param kept integer
function View:write(drawn, kept)
  local block, head = drawn.block, drawn.head
  local lines = vim.list_extend(vim.list_slice(head, kept + 1), block.lines, math.max(kept - #head + 1, 1))
  local height = kept + #lines
  scratch.write(self.buffer, drawn.row + kept, drawn.row + drawn.height, lines)
  drawn.height = height
  if is_folded(block) and not drawn.has_fold then
    drawn.has_fold = true
    for _, window in ipairs(vim.fn.win_findbuf(self.buffer)) do
      fold(window, drawn)
    end
  end
  if drawn.heading and kept == 0 then
    local row = drawn.row + drawn.heading - 1
    local end_row = block.speaker == "You" and drawn.row + height - 1 or row
    local bar = { id = drawn.bar, end_row = end_row, sign_text = "▌", sign_hl_group = SPEAKER_GROUPS[block.speaker] }
    drawn.bar = api.nvim_buf_set_extmark(self.buffer, self.namespace, row, 0, bar)
  end
end

--- The lines above a block's own, which depend on what comes before it. Sets what the next item needs to know.
---@param drawn zagent.Drawn
---@param above { speaker?: string, last_block?: zagent.Block }
---@return string[] head
---@return integer? heading
local function head_of(drawn, above)
  local block, head, heading = drawn.block, {}, nil
  drawn.speaker, drawn.last_block = above.speaker, above.last_block
  if block.title or #block.lines > 0 then
    local is_named = block.speaker == "You" or (block.speaker and block.speaker ~= above.speaker)
    if above.last_block and (is_named or not (above.last_block.title and block.title)) then
      table.insert(head, "")
    end
    if is_named then
      table.insert(head, block.speaker)
      heading = #head
    end
    head[#head + 1] = block.title
    drawn.speaker, drawn.last_block = block.speaker or above.speaker, block
  end
  return head, heading
end

--- Brings the lines of one item up to date.
---@package
---@param drawn zagent.Drawn
---@param item zagent.Item
---@param above zagent.Drawn?
function View:update(drawn, item, above)
  local first_line ---@type integer? The first of the block's lines to write; 0 to write the head too.
  if item ~= drawn.item or (item.text or "") ~= drawn.text then
    first_line = blocks.extend(drawn.block, item) or 0
    drawn.item, drawn.text = item, item.text or ""
    if first_line == 0 then
      drawn.block = blocks.of(item)
      drawn.markdown = drawn.block.style == "markdown" and Markdown.new(drawn.block.lines) or nil
    elseif drawn.markdown then
      drawn.markdown:forget(first_line)
    end
  end
  local head, heading = head_of(drawn, above or {})
  local loses_fold = drawn.has_fold and not is_folded(drawn.block)
  if #head ~= #drawn.head or heading ~= drawn.heading or loses_fold then
    self:erase(drawn)
    first_line = 0
  end
  drawn.head, drawn.heading = head, heading
  if first_line then
    self:write(drawn, first_line > 0 and #head + first_line - 1 or 0)
  end
end

--- Makes the buffer match the items, from the first that has changed, for as long as one slice lasts.
---@package
function View:draw()
  if not api.nvim_buf_is_loaded(self.buffer) then
    return
  end
  local items, all, index = self.items, self.drawn, self.first_stale
  local following = vim.tbl_filter(function(window)
    return self:is_following(window)
  end, vim.fn.win_findbuf(self.buffer))
  local deadline = vim.uv.hrtime() + SLICE_NS
  while (items.list[index] or all[index]) and vim.uv.hrtime() < deadline do
    local item, drawn, above = items.list[index], all[index], all[index - 1]
    if not drawn or (item and drawn.item.id ~= item.id and items.by_id[drawn.item.id]) then
      drawn = { item = item, block = { lines = {}, style = "" }, row = 0, head = {}, height = 0 }
      table.insert(all, index, drawn)
    end
    drawn.row = above and above.row + above.height or 0
    if item and drawn.item.id == item.id then
      self:update(drawn, item, above)
      index = index + 1
    else
      self:erase(table.remove(all, index))
    end
  end
  for later = index, #all do
    all[later].row = later > 1 and all[later - 1].row + all[later - 1].height or 0
  end
  self.first_stale = index
  for _, window in ipairs(following) do
    self:scroll_to_end(window)
  end
  if items.list[index] or all[index] then
    vim.defer_fn(function()
      self:draw()
    end, 1)
  end
end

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
      local block, index = drawn.block, row - drawn.row - #drawn.head + 1
      local line, group = block.lines[index], index == 0 and block.group or nil
      if row - drawn.row + 1 == drawn.heading then
        group = SPEAKER_GROUPS[block.speaker]
      elseif line and drawn.markdown then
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
