-- The buffer in which the user writes: the draft, earlier prompts, and completion of /commands and @files.

local scratch = require("zagent.chat.scratch")
local task = require("zagent.task")
local text = require("zagent.text")
local typing = require("zagent.editor.typing")

local api = vim.api

---@class zagent.Prompt
---@field buffer integer
---@field package session zagent.Session
---@field package prepare fun(buffer: integer)
---@field package sent string[]
---@field package recalled? { index: integer, draft: string }
local Prompt = {}
Prompt.__index = Prompt

---@param session zagent.Session
---@param prepare fun(buffer: integer)
---@return zagent.Prompt
function Prompt.new(session, prepare)
  return setmetatable({ session = session, prepare = prepare, buffer = -1, sent = {} }, Prompt)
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
      self.prepare(buffer)
    end)
  end
  return self.buffer
end

---@return string
function Prompt:draft()
  return table.concat(api.nvim_buf_get_lines(self:ensure(), 0, -1, true), "\n")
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

--- Empties the buffer, and returns what it held.
---@return string
function Prompt:take()
  local draft = vim.trim(self:draft())
  if draft ~= "" then
    table.insert(self.sent, draft)
  end
  self.recalled = nil
  self:set("")
  return draft
end

---@param addition string
function Prompt:add(addition)
  local draft, is_block = self:draft(), addition:find("\n") or addition:find("^%- ")
  local gap = (draft == "" or draft:find("\n$")) and "" or is_block and "\n" or draft:find(" $") and "" or " "
  self:set(draft .. gap .. addition .. (is_block and "\n" or " "))
end

--- Puts unsent text back, above the draft, so that someone who is typing is not disturbed.
---@param unsent string
function Prompt:restore_draft(unsent)
  if self:draft() == "" then
    self:set(unsent)
  else
    typing.preserve(self.buffer, function()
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
