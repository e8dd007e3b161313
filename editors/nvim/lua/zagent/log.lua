-- Pure questions about a session's log.

local M = {}

---@class zagent.Entry
---@field type string
---@field id string
---@field turnId? string
---@field [string] any

--- Without the turns that were rewound.
---@param entries zagent.Entry[]
---@return zagent.Entry[]
function M.active_branch(entries)
  local kept = {}
  for _, entry in ipairs(entries) do
    if entry.type == "rewind" then
      for index, earlier in ipairs(kept) do
        if earlier.turnId == entry.targetTurnId then
          kept = vim.list_slice(kept, 1, index - 1)
          break
        end
      end
    else
      table.insert(kept, entry)
    end
  end
  return kept
end

--- What the user typed to begin a turn, newest first.
---@param entries zagent.Entry[]
---@return zagent.Entry[]
function M.prompts(entries)
  return vim
    .iter(entries)
    :rev()
    :filter(function(entry)
      return entry.type == "user" and entry.origin == "user"
    end)
    :totable()
end

--- The prompts whose turns changed files that have not been taken back, newest first.
---@param entries zagent.Entry[]
---@return zagent.Entry[]
function M.prompts_with_changes(entries)
  local reverted, changed = {}, {}
  for entry in vim.iter(entries):rev() do
    for _, id in ipairs(entry.changeIds or {}) do
      reverted[id] = true
    end
    if entry.fact and entry.fact.type == "file_change" and entry.turnId and not reverted[entry.id] then
      changed[entry.turnId] = true
    end
  end
  return vim.tbl_filter(function(prompt)
    return changed[prompt.turnId] == true
  end, M.prompts(entries))
end

---@param entries zagent.Entry[]
---@return zagent.Todo[]
function M.todos(entries)
  local todos = {}
  for _, entry in ipairs(entries) do
    todos = entry.type == "reset" and {} or entry.fact and entry.fact.todos or todos
  end
  return todos
end

return M
