-- The plugin's copy of the server's transcript: the loaded pages of items, kept up to date by the server's changes.

---@class zagent.FileDiff
---@field path string
---@field name string
---@field change string
---@field added integer
---@field removed integer
---@field unified string

---@class zagent.Item The protocol page lists the fields of each kind.
---@field id string
---@field kind string
---@field turnId? string
---@field text string
---@field diffs? zagent.FileDiff[]
---@field [string] any

---@class zagent.Page
---@field items zagent.Item[]
---@field cursor? string

---@class zagent.Items
---@field list zagent.Item[] Oldest first.
---@field by_id table<string, zagent.Item>
---@field cursor? string Gives the page before the first that is loaded.
---@field changed fun(index: integer) Called with the first position that has changed.
local Items = {}
Items.__index = Items

--- The id of the line that stands for the pages that are not loaded.
Items.EARLIER = "plugin:earlier"
local WELCOME = {
  id = "plugin:welcome",
  kind = "notice",
  text = "Write below. @ attaches a file, / begins a command, and ! runs a shell command.",
}

---@return zagent.Items
function Items.new()
  return setmetatable({ list = {}, by_id = {}, changed = function() end }, Items)
end

--- Most changes are to the last items, so the search runs backwards.
---@package
---@param id string?
---@return integer?
function Items:index_of(id)
  for index = self.by_id[id] and #self.list or 0, 1, -1 do
    if self.list[index].id == id then
      return index
    end
  end
end

---@package
---@param item zagent.Item
---@param index integer
function Items:insert(item, index)
  table.insert(self.list, index, item)
  self.by_id[item.id] = item
  self.changed(index)
end

--- Whether the user has sent nothing yet.
---@return boolean
function Items:is_blank()
  return not self.cursor and not vim.iter(self.list):any(function(item)
    return item.kind == "prompt"
  end)
end

--- Adds a message of the plugin's own, such as that the server has stopped. It lasts until the next reset.
---@param message string
---@param level? "info"|"warning"|"error"
function Items:notice(message, level)
  local id = ("plugin:%.0f"):format(vim.uv.hrtime())
  self:insert({ id = id, kind = "notice", level = level or "info", text = message }, #self.list + 1)
end

---@param page zagent.Page
function Items:reset(page)
  self.list, self.by_id, self.cursor = {}, {}, page.cursor
  if page.cursor then
    self:insert({ id = Items.EARLIER, kind = "notice", text = "↑ <CR> here shows earlier messages" }, 1)
  elseif #page.items == 0 then
    self:insert(WELCOME, 1)
  end
  for _, item in ipairs(page.items) do
    self:insert(item, #self.list + 1)
  end
end

---@param page zagent.Page The one that `cursor` gave.
function Items:prepend(page)
  self:reset({ items = vim.list_extend(page.items, self.list, 2), cursor = page.cursor })
end

--- A change to an item that is not loaded is ignored, and so is an unknown kind of change.
---@param change table
function Items:apply(change)
  local index = self:index_of(change.id or change.item and change.item.id)
  if change.op == "reset" then
    self:reset(change)
  elseif change.op == "add" then
    self:apply({ op = "remove", id = WELCOME.id })
    self:insert(change.item, self:index_of(change.before) or #self.list + 1)
  elseif index then
    local item = self.list[index]
    if change.op == "append" then
      item.text = item.text .. change.text
    elseif change.op == "update" then
      self.list[index], self.by_id[item.id] = change.item, change.item
    elseif change.op == "remove" then
      table.remove(self.list, index)
      self.by_id[item.id] = nil
    end
    self.changed(index)
  end
end

return Items
