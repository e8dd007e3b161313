-- Applies seeded random changes to a transcript, and compares the chat, folds included, with one that is drawn afresh.

local Items = require("zagent.items")
local View = require("zagent.chat.view")

local api = vim.api

local function pick(list)
  return list[math.random(#list)]
end

local function random_text()
  return pick({ "", "\n", "one", "two\n", "\n\nthree\n\n", "a\nb\nc\nd" }) .. pick({ "", "", "x\0\ny" })
end

local function random_item(id, kind)
  local item = { id = id, kind = kind or pick({ "prompt", "text", "reasoning", "tool", "tool", "context", "question" }) }
  item.text, item.status = random_text(), pick({ "running", "done", "error" })
  item.title = (item.kind == "tool" or item.kind == "context") and "Title " .. id or nil
  return item
end

local function random_change(items, id)
  local target, op = pick(items.list), pick({ "add", "add", "insert", "append", "append", "update", "update", "remove" })
  if op == "add" or op == "insert" or target.kind == "notice" or #items.list < 3 then
    return { op = "add", item = random_item(id), before = op == "insert" and target.id or nil }
  elseif op == "update" then
    return { op = op, item = random_item(target.id, target.kind) }
  end
  return { op = op, id = target.id, text = random_text() }
end

local function open(items)
  local view = View.new(items, function() end)
  local window = api.nvim_open_win(view:ensure(), false, { split = "right" })
  view:show_in(window)
  return view, window
end

--- Each line with its fold, and the rows that have a bar.
local function picture(view, items, window)
  repeat
    view:draw()
  until view.first_stale > #items.list and #view.drawn == #items.list
  return api.nvim_win_call(window, function()
    local rows = {}
    for row, line in ipairs(api.nvim_buf_get_lines(0, 0, -1, true)) do
      rows[row] = ("%d %d %s"):format(vim.fn.foldlevel(row), vim.fn.foldclosed(row), line)
    end
    for _, mark in ipairs(api.nvim_buf_get_extmarks(0, -1, 0, -1, { type = "sign", details = true })) do
      table.insert(rows, ("bar %d-%d"):format(mark[2], mark[4].end_row))
    end
    return rows
  end)
end

math.randomseed(...)
local items = Items.new()
items:reset({ items = {} })
local view, window = open(items)
for step = 1, 60 do
  items:apply(random_change(items, tostring(step)))
  if math.random(3) > 1 then
    picture(view, items, window)
  end
end
local live = picture(view, items, window)
local fresh_view, fresh_window = open(items)
local fresh = picture(fresh_view, items, fresh_window)
api.nvim_win_close(window, true)
api.nvim_win_close(fresh_window, true)
return { live, fresh }
