-- Opens a waiting question's plan, or one of its diffs, in a tab page where the keys that answer it work too.

local Questions = require("zagent.questions")
local batch = require("zagent.questions.batch")
local diff = require("zagent.diff")
local hints = require("zagent.chat.hints")
local keys = require("zagent.questions.keys")
local preview = require("zagent.preview")
local text = require("zagent.text")

local M = {}

--- A change with no lines, such as a move, is shown by its header.
---@param file zagent.BatchFile
---@return string[] before
---@return string[] after
local function sides(file)
  local unified = file.parts[#file.parts].unified
  if unified:find("\n@@") then
    return diff.sides(unified, diff.current_lines(file.path))
  end
  return {}, text.lines(unified)
end

---@param app zagent.App
---@param question zagent.Question
---@param number? integer Of the file; by default the one that the cursor is on in the tray, or the first.
function M.open(app, question, number)
  local files, reply = batch.files(question), app.questions:reply_to(question)
  if question.questionKind ~= "plan" and #files == 0 then
    error("This request is not an edit to a file. The question shows all of it.", 0)
  end
  local file = files[((number or app.panel:tray_target() or 1) - 1) % math.max(#files, 1) + 1]
  -- A panel that is about to open must not do so in the new tab page.
  app:refresh()
  Questions.close_preview(reply)
  local width = file and math.floor(vim.o.columns / 2) - #" After " or vim.o.columns
  local bar = hints.bar(hints.in_preview(app.config.keys, question, #files), width)
  if file then
    local before, after = sides(file)
    local title = #files > 1 and ("%s  (of %d files)"):format(batch.label(file, reply), #files) or file.name
    reply.preview = preview.diff(file.path, before, after, title, bar)
  else
    reply.preview = preview.plan(question.subject.text, reply.plan, bar)
  end
  for _, buffer in ipairs(reply.preview.buffers) do
    keys.map_answers(app, buffer)
    if file and #files > 1 then
      keys.map_files(app, buffer, file.number, function(other)
        M.open(app, question, other)
      end)
    end
  end
end

return M
