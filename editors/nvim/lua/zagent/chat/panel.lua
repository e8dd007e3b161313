-- The panel, a column of three windows: chat, tray and prompt. It takes the cursor only when the user asks for it.

local Markdown = require("zagent.chat.markdown")
local scratch = require("zagent.chat.scratch")
local text = require("zagent.text")

local api = vim.api

local MAX_PROGRESS_LINES = 8
local MAX_PROMPT_LINES = 12
local WINDOW_OPTIONS = {
  breakindent = true,
  breakindentopt = "list:-1",
  colorcolumn = "",
  cursorbind = false,
  cursorline = false,
  diff = false,
  fillchars = "eob: ,fold: ",
  foldcolumn = "0",
  foldenable = true,
  foldlevel = 0,
  foldmethod = "manual",
  foldminlines = 1,
  foldtext = "",
  linebreak = true,
  list = false,
  number = false,
  relativenumber = false,
  scrollbind = false,
  scrolloff = 0,
  signcolumn = "no",
  smoothscroll = true,
  spell = false,
  statuscolumn = "  ",
  winfixbuf = true,
  winfixwidth = true,
  winhighlight = "Folded:ZagentFold",
  wrap = true,
}

---@class zagent.Panel
---@field config zagent.Config
---@field view zagent.View
---@field package prompt zagent.Prompt
---@field package prepare fun(buffer: integer)
---@field package windows { chat?: integer, tray?: integer, prompt?: integer }
---@field package tray_buffer integer
---@field package tray? zagent.Tray What the tray buffer holds.
---@field package tray_size? integer[] The width and the screen height that it was laid out for.
local Panel = {}
Panel.__index = Panel

---@param window integer?
---@return boolean
local function exists(window)
  return window ~= nil and api.nvim_win_is_valid(window)
end

---@param buffer integer
---@param placement vim.api.keyset.win_config
---@param options table<string, any>
---@return integer
local function split(buffer, placement, options)
  local ok, window = pcall(api.nvim_open_win, buffer, false, placement)
  if not ok then
    error(("The panel cannot open (%s). Make room, then use :Zagent."):format(window), 0)
  end
  for name, value in pairs(vim.tbl_extend("force", WINDOW_OPTIONS, options)) do
    api.nvim_set_option_value(name, value, { win = window, scope = "local" })
  end
  -- The window bars replace the status lines. A global status line is left alone.
  if vim.o.laststatus ~= 3 then
    vim.wo[window][0].statusline = " "
  end
  return window
end

--- Highlighted text for 'winbar', with `%` escaped.
---@param message string
---@param group string
---@return string
function Panel.label(message, group)
  return ("%%#%s#%s"):format(group, (message:gsub("%%", "%%%%")))
end

---@param config zagent.Config
---@param view zagent.View
---@param prompt zagent.Prompt
---@param prepare fun(buffer: integer)
---@param group integer
---@return zagent.Panel
function Panel.new(config, view, prompt, prepare, group)
  local self = setmetatable({ config = config, view = view, prompt = prompt, prepare = prepare }, Panel)
  self.windows, self.tray_buffer = {}, -1
  api.nvim_create_autocmd("WinClosed", {
    group = group,
    callback = vim.schedule_wrap(function()
      if next(self.windows) and not self:is_open() then
        self:close()
      end
    end),
  })
  -- Quitting the last file window quits, as it would with no panel.
  api.nvim_create_autocmd("QuitPre", {
    group = group,
    callback = function()
      if self:is_visible() and vim.deep_equal(self:other_windows(), { api.nvim_get_current_win() }) then
        self:close()
      end
    end,
  })
  api.nvim_create_autocmd("VimResized", {
    group = group,
    callback = function()
      if self:is_open() then
        api.nvim_win_set_width(self.windows.chat, self:wanted_width())
      end
    end,
  })
  api.nvim_create_autocmd({ "TextChanged", "TextChangedI" }, {
    group = group,
    callback = function(event)
      if event.buf == prompt.buffer then
        self:fit_prompt()
      end
    end,
  })
  return self
end

---@package
---@return boolean
function Panel:is_open()
  return exists(self.windows.chat) and exists(self.windows.prompt)
end

---@return boolean
function Panel:is_visible()
  return self:is_open() and api.nvim_win_get_tabpage(self.windows.chat) == api.nvim_get_current_tabpage()
end

---@return boolean
function Panel:has_focus()
  return vim.tbl_contains(self.windows, api.nvim_get_current_win())
end

---@return integer
function Panel:width()
  return self:is_open() and api.nvim_win_get_width(self.windows.chat) or vim.o.columns
end

--- The number of the file or option that the cursor is on, if it is in the tray.
---@return integer?
function Panel:tray_target()
  local line = api.nvim_get_current_win() == self.windows.tray and self.tray.lines[vim.fn.line(".")]
  return line and line.target or nil
end

---@package
---@return integer[]
function Panel:other_windows()
  return vim.tbl_filter(function(window)
    return not vim.tbl_contains(self.windows, window) and api.nvim_win_get_config(window).relative == ""
  end, api.nvim_tabpage_list_wins(0))
end

---@package
---@return integer
function Panel:wanted_width()
  local width = self.config.panel.width
  return math.floor(width < 1 and math.max(vim.o.columns * width, 30) or width)
end

function Panel:open()
  if self:is_visible() then
    return
  end
  self:close()
  local layout, width = self.config.panel, self:wanted_width()
  local reading = { conceallevel = 2, concealcursor = "nc", signcolumn = "yes:1", statuscolumn = "" }
  self.windows.chat = split(self.view:ensure(), { split = layout.side, win = -1, width = width }, reading)
  local below = { split = "below", win = self.windows.chat, height = layout.prompt_height + 1 }
  self.windows.prompt = split(self.prompt:ensure(), below, { winfixheight = true, conceallevel = 0 })
  self.view:show_in(self.windows.chat)
end

function Panel:close()
  local windows = vim.tbl_filter(exists, vim.tbl_values(self.windows))
  if self:has_focus() then
    vim.cmd.stopinsert()
    if #self:other_windows() == 0 then
      api.nvim_open_win(api.nvim_create_buf(true, false), true, { split = "left", win = -1 })
    end
  end
  self.windows = {}
  for _, window in ipairs(windows) do
    pcall(api.nvim_win_close, window, true)
  end
end

---@param insert boolean
function Panel:focus(insert)
  self:open()
  api.nvim_set_current_win(self.windows.prompt)
  if insert then
    vim.cmd("normal! G")
    vim.cmd("startinsert!")
  end
end

function Panel:follow()
  if self:is_open() then
    self.view:scroll_to_end(self.windows.chat)
  end
end

---@package
function Panel:fit_prompt()
  if self:is_open() then
    local wanted = math.min(api.nvim_win_text_height(self.windows.prompt, {}).all, MAX_PROMPT_LINES)
    local height = math.max(wanted, self.config.panel.prompt_height) + 1
    if height ~= api.nvim_win_get_height(self.windows.prompt) then
      self:resize(height)
    end
  end
end

--- Sets heights from the bottom up, so that the chat alone gives or takes the difference.
---@package
---@param prompt_height integer
---@param tray_height? integer
function Panel:resize(prompt_height, tray_height)
  local windows = self.windows
  tray_height = exists(windows.tray) and (tray_height or api.nvim_win_get_height(windows.tray)) or nil
  local total = 0
  for _, window in ipairs(vim.tbl_filter(exists, vim.tbl_values(windows))) do
    total = total + api.nvim_win_get_height(window)
  end
  api.nvim_win_set_height(windows.chat, math.max(total - prompt_height - (tray_height or 0), 2))
  if tray_height then
    api.nvim_win_set_height(windows.tray, tray_height)
  end
  if self.view:is_following(windows.chat) then
    self.view:scroll_to_end(windows.chat)
  end
  -- A window that has grown would keep its first lines out of sight.
  api.nvim_win_call(windows.prompt, function()
    if api.nvim_win_text_height(0, {}).all < prompt_height then
      vim.fn.winrestview({ topline = 1, skipcol = 0 })
    end
  end)
end

---@package
---@param tray zagent.Tray
function Panel:fill_tray(tray)
  local namespace = api.nvim_create_namespace("zagent.tray")
  api.nvim_buf_clear_namespace(self.tray_buffer, namespace, 0, -1)
  local lines = vim.tbl_map(function(line)
    return line[1]
  end, tray.lines)
  scratch.write(self.tray_buffer, 0, api.nvim_buf_line_count(self.tray_buffer), #lines > 0 and lines or { "" })
  local markdown = tray.is_markdown and Markdown.new(lines)
  for index, line in ipairs(tray.lines) do
    local spans = {}
    if line[2] and line[2] ~= "Normal" then
      spans = { { first = 0, last = #line[1], group = line[2] } }
    elseif markdown then
      spans = markdown:spans(index, true) or {}
    end
    for _, span in ipairs(spans) do
      local mark = { end_col = span.last, hl_group = span.group, conceal = span.conceal, strict = false }
      api.nvim_buf_set_extmark(self.tray_buffer, namespace, index - 1, span.first, mark)
    end
  end
end

---@package
---@param tray zagent.Tray?
function Panel:show_tray(tray)
  local windows = self.windows
  local prompt_height = api.nvim_win_get_height(windows.prompt)
  if not tray then
    if exists(windows.tray) then
      api.nvim_win_close(windows.tray, true)
      self:resize(prompt_height)
    end
    windows.tray = nil
    return
  end
  local size = { self:width(), vim.o.lines }
  if exists(windows.tray) and vim.deep_equal({ tray, size }, { self.tray, self.tray_size }) then
    return
  end
  local is_same = exists(windows.tray) and tray.id ~= nil and tray.id == self.tray.id
  local view = is_same and api.nvim_win_call(windows.tray, vim.fn.winsaveview)
  if not api.nvim_buf_is_loaded(self.tray_buffer) then
    self.tray_buffer = scratch.create("tray", self.tray_buffer, self.prepare)
  end
  self.tray, self.tray_size = tray, size
  self:fill_tray(tray)
  if not exists(windows.tray) then
    -- The width of a 'statuscolumn' is unknown until it is drawn, so the text would be measured too short.
    local options = { winfixheight = true, concealcursor = "nc", statuscolumn = "", signcolumn = "yes:1", winbar = " " }
    windows.tray = split(self.tray_buffer, { split = "below", win = windows.chat, height = 2 }, options)
  end
  -- A command or a diff is shown character for character.
  vim.wo[windows.tray][0].linebreak = tray.is_prose == true
  vim.wo[windows.tray][0].conceallevel = tray.is_markdown and 2 or 0
  local needed = api.nvim_win_text_height(windows.tray, {}).all
  local height = math.min(needed, tray.group == "ZagentQuestion" and math.floor(vim.o.lines / 2) or MAX_PROGRESS_LINES)
  self:resize(prompt_height, height + 1)
  -- A small screen may not have had the room.
  height = api.nvim_win_get_height(windows.tray) - 1
  local more = needed > height and (" ↓ %d more lines "):format(needed - height) or ""
  local title = "  " .. tray.title
  if api.nvim_strwidth(title .. more) > self:width() then
    more = more:gsub("more lines ", "")
    title = "  " .. text.fit(tray.title, self:width() - api.nvim_strwidth(more) - 2)
  end
  vim.wo[windows.tray][0].winbar = Panel.label(title, tray.group) .. "%<%=" .. more
  api.nvim_win_call(windows.tray, function()
    local line = tray.line or 1
    local top = needed > height and math.max(line - 2, 1) or 1
    vim.fn.winrestview(view or { lnum = line, col = 0, skipcol = 0, topline = top })
  end)
end

---@param header string
---@param tray zagent.Tray?
---@param hints string
function Panel:update(header, tray, hints)
  if self:is_open() then
    vim.wo[self.windows.chat][0].winbar = header
    vim.wo[self.windows.prompt][0].winbar = hints
    self:show_tray(tray)
    self:fit_prompt()
  end
end

return Panel
