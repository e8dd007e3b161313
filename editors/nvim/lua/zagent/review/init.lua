-- The unreviewed hunks: fetches their list, and keeps buffers and the quickfix list in step with it.

local Sources = require("zagent.review.sources")
local keys = require("zagent.review.keys")
local marks = require("zagent.review.marks")
local task = require("zagent.task")

local api = vim.api

local REFRESH_MS = 100

---@class zagent.ReviewHunk
---@field id string
---@field sessionId string
---@field twins zagent.ReviewHunk[] The same hunk in forks of its session.
---@field is_covered? boolean Another session has since changed the same lines.
---@field turnId string
---@field range lsp.Range Whole lines.
---@field before string
---@field after string
---@field edited? boolean The user has typed in it.
---@field summary? string Of a change that has no lines to show.

---@class zagent.ReviewFile
---@field path string
---@field uri string
---@field hunks zagent.ReviewHunk[]

---@class zagent.Review
---@field files zagent.ReviewFile[] Sorted by path.
---@field count integer Of hunks.
---@field sources zagent.ReviewSources
---@field redo_sessions string[][] For each undo, reject or rewind of files, the sessions that it was made in.
---@field refresh_soon fun()
---@field exclusively async fun(work: async fun()) Commands run one at a time, each on the result of the last.
---@field package app zagent.App
---@field package drawn table<integer, { hunks: zagent.ReviewHunk[], tick: integer, unmap: function }> By buffer.
---@field package fetch_exclusively async fun(work: async fun())
---@field package unmap_verdicts? function
---@field package quickfix_id? integer
local Review = {}
Review.__index = Review

---@param app zagent.App
---@param group integer
---@return zagent.Review
function Review.new(app, group)
  local self = setmetatable({ app = app, files = {}, count = 0, drawn = {} }, Review)
  self.sources, self.redo_sessions = Sources.new(app), {}
  self.exclusively, self.fetch_exclusively = task.lock(), task.lock()
  local is_queued = false
  self.refresh_soon = task.throttled(REFRESH_MS, function()
    if not is_queued then
      is_queued = true
      task.run(function()
        self.fetch_exclusively(function()
          is_queued = false
          -- A failure shows when the user gives a review command.
          pcall(self.fetch, self)
        end)
      end)
    end
  end)
  -- The last three can follow a commit, of which the server sends no word.
  local events = { "BufReadPost", "BufNewFile", "BufFilePost", "FocusGained", "ShellCmdPost", "TermLeave" }
  api.nvim_create_autocmd(events, {
    group = group,
    callback = function()
      if self.count > 0 then
        self.refresh_soon()
      end
    end,
  })
  api.nvim_create_autocmd("BufUnload", {
    group = group,
    callback = function(event)
      self:clear(event.buf)
    end,
  })
  api.nvim_create_autocmd({ "CursorMoved", "BufEnter", "InsertEnter", "InsertLeave" }, {
    group = group,
    callback = function(event)
      if vim.fn.win_gettype() ~= "autocmd" then
        self:follow_cursor(event.event == "InsertEnter")
      end
    end,
  })
  return self
end

--- Fetches the list for the buffers as they are now.
---@async
function Review:refresh()
  self.fetch_exclusively(function()
    self:fetch()
  end)
end

--- A server has started.
---@async
function Review:reopen()
  self.fetch_exclusively(function()
    self.sources:reopen()
    self:fetch()
  end)
end

--- The server moves to another project.
function Review:forget_sessions()
  self.sources, self.redo_sessions = Sources.new(self.app), {}
end

---@param hunk zagent.ReviewHunk
---@return boolean
function Review:is_inline(hunk)
  return self.sources.inline[hunk.sessionId] == true
end

---@param buffer integer
---@return zagent.ReviewFile?
function Review:file_of(buffer)
  local name, uri = api.nvim_buf_get_name(buffer), vim.uri_from_bufnr(buffer)
  return vim.iter(self.files):find(function(file)
    return file.uri == uri or file.path == name
  end)
end

---@package
---@async
function Review:fetch()
  local ticks = {}
  for _, buffer in ipairs(vim.tbl_filter(api.nvim_buf_is_loaded, api.nvim_list_bufs())) do
    ticks[buffer] = api.nvim_buf_get_changedtick(buffer)
  end
  self.app.focus:report()
  self.files, self.count = self.sources:list(), 0
  for _, file in ipairs(self.files) do
    self.count = self.count + #file.hunks
  end
  for _, buffer in ipairs(api.nvim_list_bufs()) do
    local file = self.app.config.review and api.nvim_buf_is_loaded(buffer) and self:file_of(buffer)
    if not file then
      self:clear(buffer)
    elseif ticks[buffer] == api.nvim_buf_get_changedtick(buffer) then
      self:draw(buffer, file.hunks, ticks[buffer])
    else
      -- The list is for an older text. The present marks have followed the typing.
      self.refresh_soon()
    end
  end
  self:follow_cursor(vim.fn.mode():find("^[iR]") ~= nil)
  if self.quickfix_id then
    self:update_quickfix()
  end
  self.app.refresh_soon()
end

---@package
---@param buffer integer
---@param hunks zagent.ReviewHunk[]
---@param tick integer
function Review:draw(buffer, hunks, tick)
  local drawn = self.drawn[buffer] or { unmap = keys.map_motions(self.app, buffer) }
  if drawn.tick ~= tick or not vim.deep_equal(drawn.hunks, hunks) then
    marks.draw(buffer, hunks)
    self.drawn[buffer] = { hunks = hunks, tick = tick, unmap = drawn.unmap }
  end
end

---@package
---@param buffer integer
function Review:clear(buffer)
  if self.drawn[buffer] then
    self.drawn[buffer].unmap()
    self.drawn[buffer] = nil
    marks.draw(buffer, {})
  end
end

--- Offers the keys that keep and reject if the cursor is on a hunk.
---@param is_typing? boolean
function Review:follow_cursor(is_typing)
  if self.unmap_verdicts then
    self.unmap_verdicts()
    self.unmap_verdicts = nil
  end
  local buffer, row = api.nvim_get_current_buf(), vim.fn.line(".") - 1
  local hunk = self.drawn[buffer] and not is_typing and self.drawn[buffer].hunks[marks.at(buffer, row)]
  if hunk then
    self.unmap_verdicts = keys.map_verdicts(self.app, buffer, row, self:is_inline(hunk))
  end
end

---@package
---@return vim.quickfix.entry[]
function Review:quickfix_items()
  local items = {}
  for _, file in ipairs(self.files) do
    for _, hunk in ipairs(file.hunks) do
      local path = vim.uri_to_fname(file.uri)
      table.insert(items, { filename = path, lnum = hunk.range.start.line + 1, text = marks.describe(hunk) })
    end
  end
  return items
end

--- The window closes with the last hunk, unless it shows another list by now.
---@package
function Review:update_quickfix()
  local before = vim.fn.getqflist({ id = self.quickfix_id, idx = 0, size = 0 })
  local index = math.min(before.idx, self.count)
  vim.fn.setqflist({}, "r", { id = self.quickfix_id, items = self:quickfix_items(), idx = index })
  if self.count == 0 and before.size > 0 and vim.fn.getqflist({ id = 0 }).id == self.quickfix_id then
    pcall(vim.cmd.cclose)
  end
end

--- Makes a new quickfix list, which from then on follows the review.
function Review:fill_quickfix()
  vim.fn.setqflist({}, " ", { title = "zagent review", items = self:quickfix_items() })
  self.quickfix_id = vim.fn.getqflist({ id = 0 }).id
end

return Review
