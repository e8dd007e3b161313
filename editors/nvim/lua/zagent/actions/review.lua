-- The subcommands of `:Zagent` that move between unreviewed hunks, and keep or reject them.

local jump = require("zagent.chat.jump")
local marks = require("zagent.review.marks")
local paths = require("zagent.paths")
local task = require("zagent.task")

local api = vim.api

local NOTHING = "There is nothing to review."

---@type zagent.Actions
local M = {}

--- Moves to the nearest hunk after or before a place, across files and around the end.
---@async
---@param review zagent.Review
---@param path string
---@param row number Counted from 0.
---@param step 1|-1
local function move(review, path, row, step)
  local places, buffer = {}, api.nvim_get_current_buf()
  local current = review:file_of(buffer)
  for _, file in ipairs(review.files) do
    for _, hunk in ipairs(file.hunks) do
      table.insert(places, { file = file, row = file == current and marks.rows(buffer, hunk) or hunk.range.start.line })
    end
  end
  places = step == 1 and places or vim.iter(places):rev():totable()
  local target = vim.iter(places):find(function(place)
    if place.file.path == path then
      return (place.row - row) * step > 0
    end
    return (place.file.path > path) == (step == 1)
  end) or places[1] or error(NOTHING, 0)
  jump.open(vim.uri_to_fname(target.file.uri), target.row + 1)
  vim.cmd("normal! zz")
  if target.file ~= current then
    review:refresh()
  end
  marks.reveal_top(api.nvim_get_current_buf())
  review:follow_cursor()
end

--- Runs a command after those before it, on a fresh list and the place where the cursor is when it starts.
---@async
---@param app zagent.App
---@param command async fun(file: zagent.ReviewFile?, buffer: integer, row: integer)
local function at_cursor(app, command)
  app.review.exclusively(function()
    local buffer, row = api.nvim_get_current_buf(), vim.fn.line(".") - 1
    app.review:refresh()
    if app.review.count == 0 then
      error(NOTHING, 0)
    end
    command(app.review:file_of(buffer), buffer, row)
  end)
end

---@param file zagent.ReviewFile?
---@param buffer integer
---@param first integer
---@param last integer
---@return zagent.ReviewHunk[]
local function hunks_in(file, buffer, first, last)
  local hunks = vim.tbl_filter(function(hunk)
    local top, bottom = marks.rows(buffer, hunk)
    return top <= last and bottom >= first
  end, file and file.hunks or {})
  return #hunks > 0 and hunks or error("There is no hunk here. :Zagent next goes to one.", 0)
end

--- The ids of the hunks' sessions, the one with the latest change first, which is the order to take changes back in.
---@param review zagent.Review
---@param hunks zagent.ReviewHunk[]
---@return string[]
local function sessions_of(review, hunks)
  local recency = {}
  for _, hunk in ipairs(hunks) do
    recency[hunk.sessionId] = math.max(recency[hunk.sessionId] or 0, review.sources:recency(hunk))
  end
  local ids = vim.tbl_keys(recency)
  table.sort(ids, function(one, other)
    return recency[one] > recency[other]
  end)
  return ids
end

--- The hunks that a keep or a reject is about. Where two sessions have one at the cursor, it is the later change.
---@param review zagent.Review
---@param scope string
---@param args zagent.Arguments
---@param place { file: zagent.ReviewFile?, buffer: integer, row: integer }
---@return zagent.ReviewHunk[]
local function hunks_of_scope(review, scope, args, place)
  if scope == "all" then
    return vim.iter(review.files):fold({}, function(hunks, file)
      return vim.list_extend(hunks, file.hunks)
    end)
  elseif scope == "file" then
    return (place.file or error("This file has nothing to review.", 0)).hunks
  elseif scope == "hunk" and args.first then
    return hunks_in(place.file, place.buffer, args.first - 1, args.last - 1)
  end
  local hunks = hunks_in(place.file, place.buffer, place.row, place.row)
  local session_id = sessions_of(review, hunks)[1]
  return vim.tbl_filter(function(hunk)
    return hunk.sessionId == session_id
  end, hunks)
end

--- Sends one request for each session that has some of the hunks.
---@async
---@param app zagent.App
---@param verdict "keep"|"reject"
---@param hunks zagent.ReviewHunk[]
---@param params { paths?: string[], turnId?: string, comment?: string }
---@param by_id boolean
---@return string[] conflicts
local function send(app, verdict, hunks, params, by_id)
  if verdict == "keep" then
    hunks = vim.iter(hunks):fold(vim.list_slice(hunks), function(all, hunk)
      return vim.list_extend(all, hunk.twins)
    end)
  end
  local conflicts, session_ids = {}, sessions_of(app.review, hunks)
  if verdict == "reject" then
    table.insert(app.review.redo_sessions, vim.iter(session_ids):rev():totable())
  end
  for _, session_id in ipairs(session_ids) do
    local ids = vim.iter(hunks):map(function(hunk)
      return hunk.sessionId == session_id and hunk.id or nil
    end)
    local own = vim.tbl_extend("error", params, { sessionId = session_id, hunkIds = by_id and ids:totable() or nil })
    local ok, outcome = pcall(app.connection.request, app.connection, "review/" .. verdict, own)
    if not ok then
      app.prompt:restore_draft(params.comment or "")
      error(outcome, 0)
    end
    vim.list_extend(conflicts, outcome.conflicts)
  end
  return conflicts
end

--- Sends a keep or a reject. After one of a hunk or a file, the cursor moves on to the next hunk.
---@async
---@param app zagent.App
---@param args zagent.Arguments
---@param verdict "keep"|"reject"
local function decide(app, args, verdict)
  local review, scope = app.review, args.text ~= "" and args.text or "hunk"
  if not vim.list_contains({ "hunk", "file", "turn", "all" }, scope) then
    error(("Use :Zagent %s [hunk|file|turn|all]. `:Zagent! reject` asks for a comment."):format(verdict), 0)
  end
  at_cursor(app, function(file, buffer, row)
    local hunks = hunks_of_scope(review, scope, args, { file = file, buffer = buffer, row = row })
    local params = { paths = scope == "file" and file and { file.path } or nil }
    params.turnId = scope == "turn" and hunks[1].turnId or nil
    local is_edited = scope == "hunk" and vim.iter(hunks):any(function(hunk)
      return hunk.edited == true
    end)
    if verdict == "reject" and is_edited and not task.confirm("You have typed in this hunk.", "Reject that too") then
      return
    end
    if verdict == "reject" and args.bang then
      params.comment = task.input("Tell the agent why: ")
      if not params.comment then
        return
      end
    end
    row = scope == "hunk" and marks.rows(buffer, hunks[1]) or row
    local conflicts = send(app, verdict, hunks, params, scope == "hunk")
    review:refresh()
    -- A rejected new file takes its buffer with it.
    local has_stayed = api.nvim_get_current_buf() == buffer or not api.nvim_buf_is_loaded(buffer)
    -- Someone who made an inline edit is at work in that place, and is not taken away from it.
    local is_done = review:is_inline(hunks[1])
      and not vim.iter((review:file_of(buffer) or { hunks = {} }).hunks):any(function(hunk)
        return hunk.turnId == hunks[1].turnId
      end)
    if #conflicts > 0 then
      local names = paths.display_all(app:root(), conflicts)
      task.notify(("Some hunks stay in %s: other changes overlap them."):format(names), vim.log.levels.WARN)
    elseif review.count == 0 then
      task.notify("Everything is reviewed.")
    elseif file and scope ~= "turn" and has_stayed and not is_done and vim.fn.mode() == "n" then
      move(review, file.path, row - 1, 1)
    end
  end)
end

function M.keep(app, args)
  decide(app, args, "keep")
end

function M.reject(app, args)
  decide(app, args, "reject")
end

function M.next(app)
  at_cursor(app, function(file, _, row)
    move(app.review, file and file.path or "", row, 1)
  end)
end

function M.previous(app)
  at_cursor(app, function(file, _, row)
    move(app.review, file and file.path or "", row, -1)
  end)
end

--- Lists the hunks in the quickfix window, and goes to the first.
function M.review(app)
  at_cursor(app, function()
    app.review:fill_quickfix()
    move(app.review, "", 0, 1)
    local window = api.nvim_get_current_win()
    vim.cmd("belowright copen " .. math.min(app.review.count, 8))
    api.nvim_set_current_win(window)
  end)
end

return M
