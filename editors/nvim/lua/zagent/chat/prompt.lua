-- The buffer in which the user writes: the draft, earlier prompts, and completion of /commands and @files.

local Mentions = require("zagent.chat.mentions")
local scratch = require("zagent.chat.scratch")
local task = require("zagent.task")
local text = require("zagent.text")
local typing = require("zagent.editor.typing")

local api = vim.api

---@class zagent.Prompt
---@field buffer integer
---@field package session zagent.Session
---@field package prepare fun(buffer: integer)
---@field package changed fun()
---@field package mentions zagent.Mentions
---@field package sent string[]
---@field package unloaded? string[] What the buffer held when it was deleted.
---@field package recalled? { index: integer, draft: string }
local Prompt = {}
Prompt.__index = Prompt

---@param session zagent.Session
---@param prepare fun(buffer: integer)
---@param changed fun() Called when the draft changes.
---@return zagent.Prompt
function Prompt.new(session, prepare, changed)
  local self = setmetatable({ session = session, prepare = prepare, changed = changed }, Prompt)
  self.buffer, self.sent, self.mentions = -1, {}, Mentions.new()
  return self
end

---@return integer
function Prompt:ensure()
  if not api.nvim_buf_is_loaded(self.buffer) then
    self.buffer = scratch.create("prompt", self.buffer, function(buffer)
      vim.bo[buffer].completeopt = "menuone,noselect"
      for key, step in pairs({ ["<C-p>"] = -1, ["<C-n>"] = 1 }) do
        vim.keymap.set("n", key, function()
          self:recall(step)
        end, { buffer = buffer, desc = "zagent: earlier and later prompts" })
      end
      -- Only typing opens the menu. Moving through it changes the text too.
      api.nvim_create_autocmd("InsertCharPre", {
        buffer = buffer,
        callback = vim.schedule_wrap(function()
          self:complete()
        end),
      })
      api.nvim_buf_attach(buffer, false, { on_lines = self.changed })
      -- Diagnostics that came in Insert mode wait for it to end in their own buffer, which here it never does.
      api.nvim_create_autocmd("InsertLeave", {
        buffer = buffer,
        callback = vim.schedule_wrap(function()
          vim.diagnostic.show()
        end),
      })
      -- `:%bdelete` must not cost the draft.
      api.nvim_create_autocmd("BufUnload", {
        buffer = buffer,
        callback = function()
          self.unloaded = api.nvim_buf_get_lines(buffer, 0, -1, true)
        end,
      })
      api.nvim_buf_set_lines(buffer, 0, -1, true, self.unloaded or {})
      self.prepare(buffer)
    end)
  end
  return self.buffer
end

---@return string
function Prompt:draft()
  local is_loaded = api.nvim_buf_is_loaded(self.buffer)
  return table.concat(is_loaded and api.nvim_buf_get_lines(self.buffer, 0, -1, true) or self.unloaded or {}, "\n")
end

---@package
---@param draft string
function Prompt:set(draft)
  local lines = vim.split(draft, "\n", { plain = true })
  typing.preserve(self:ensure(), function()
    api.nvim_buf_set_lines(self.buffer, 0, -1, true, lines)
    for _, window in ipairs(vim.fn.win_findbuf(self.buffer)) do
      api.nvim_win_set_cursor(window, { #lines, #lines[#lines] })
    end
  end)
end

function Prompt:clear()
  self.recalled = nil
  self:set("")
end

--- Empties the buffer, and returns what it held.
---@return string
function Prompt:take()
  local draft = self.mentions:update(self:draft())
  self.mentions:release(draft)
  if draft:find("%S") then
    table.insert(self.sent, draft)
  end
  self:clear()
  return draft
end

---@param addition string
---@param source? { buffer: integer, first: integer, last: integer } The lines that it mentions.
function Prompt:add(addition, source)
  local draft, is_block = self.mentions:update(self:draft()), addition:find("\n") or addition:find("^%- ")
  local gap = (draft == "" or draft:find("\n$")) and "" or is_block and "\n" or draft:find(" $") and "" or " "
  self:set(draft .. gap .. addition .. (is_block and "\n" or " "))
  if source then
    self.mentions:track(addition, source.buffer, source.first, source.last)
  end
end

--- Puts unsent text back, above the draft, so that someone who is typing is not disturbed.
---@param unsent string
function Prompt:restore_draft(unsent)
  if unsent ~= "" and self:draft() == "" then
    self:set(unsent)
  elseif unsent ~= "" then
    typing.preserve(self:ensure(), function()
      api.nvim_buf_set_lines(self.buffer, 0, 0, true, text.lines(unsent))
    end)
  end
end

---@package
---@param step -1|1
function Prompt:recall(step)
  local recalled = self.recalled or { index = #self.sent + 1, draft = self:draft() }
  local index = math.max(1, math.min(recalled.index + step, #self.sent + 1))
  if index ~= recalled.index then
    self.recalled = index <= #self.sent and { index = index, draft = recalled.draft } or nil
    self:set(self.sent[index] or recalled.draft)
  end
end

--- The /command or @file that the user is typing.
---@package
---@return string?
function Prompt:word()
  if api.nvim_get_current_buf() == self.buffer and vim.fn.mode() == "i" then
    local row, column = unpack(api.nvim_win_get_cursor(0))
    local before = api.nvim_get_current_line():sub(1, column)
    return row == 1 and before:match("^/[%w_:.-]*$") or (" " .. before):match("%s(@[^%s@]*)$")
  end
end

---@package
---@async
---@param word string
---@return table[]
function Prompt:completions(word)
  if vim.startswith(word, "@") then
    local files, items = self.session:request("session/files", { query = word:sub(2) }), {}
    for index, path in ipairs(files.paths) do
      if (files.mentions[index] or "") ~= "" then
        table.insert(items, { word = files.mentions[index], abbr = path, equal = 1 })
      end
    end
    return items
  end
  return vim
    .iter(self.session:request("session/commands").commands)
    :map(function(command)
      local name = "/" .. command.name
      return vim.startswith(name, word) and { word = name, menu = text.truncate(command.description, 50) } or nil
    end)
    :totable()
end

---@package
function Prompt:complete()
  local word = self:word()
  if word then
    task.run(function()
      local ok, items = pcall(self.completions, self, word)
      if ok and self:word() == word then
        vim.fn.complete(vim.fn.col(".") - #word, items)
      end
    end)
  end
end

return Prompt
