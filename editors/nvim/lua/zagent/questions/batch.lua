-- The files of a question about edits.

local M = {}

---@class zagent.BatchFile
---@field number integer
---@field path string
---@field name string
---@field added integer
---@field removed integer
---@field parts zagent.FileDiff[] Two if it is both moved and edited.

---@param question zagent.Question
---@return zagent.BatchFile[]
function M.files(question)
  local files, by_path = {}, {}
  for _, diff in ipairs(question.diffs or {}) do
    local file = by_path[diff.path]
    if not file then
      file = { number = #files + 1, path = diff.path, name = diff.name, added = 0, removed = 0, parts = {} }
      files[file.number], by_path[diff.path] = file, file
    end
    file.added, file.removed = file.added + diff.added, file.removed + diff.removed
    table.insert(file.parts, diff)
  end
  return files
end

---@param file zagent.BatchFile
---@param reply zagent.Reply
---@return string
function M.label(file, reply)
  local is_out, change = reply.excluded[file.path], file.parts[1].change
  local detail = (change ~= "modified" and change .. " " or "") .. ("+%d -%d"):format(file.added, file.removed)
  local name = file.name:gsub("%c", "?")
  local box = not reply.question.canExclude and "" or is_out and "[ ] " or "[x] "
  return ("%s%d %s  %s"):format(box, file.number, name, is_out and "left out" or detail)
end

return M
