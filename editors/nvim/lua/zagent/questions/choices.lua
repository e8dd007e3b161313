-- The user's answers to the model's own questions, which are shown one at a time.

local M = {}

---@class zagent.Choice One of the model's questions.
---@field question string
---@field header? string
---@field multiSelect? boolean
---@field options? { label: string, description?: string, preview?: string }[]

---@class zagent.ChoiceAnswer
---@field selected integer[] Counted from 0.
---@field text? string

--- The options that the text stands for: a label, or nothing but their numbers.
---@param choice zagent.Choice
---@param typed string
---@return integer[]? selected
local function named_options(choice, typed)
  local options, selected = choice.options or {}, {}
  for index, option in ipairs(options) do
    if option.label == typed then
      return { index - 1 }
    end
  end
  for word in typed:gmatch("[^%s,]+") do
    local number = word:find("^%d+$") and tonumber(word)
    if not (number and options[number]) then
      return nil
    elseif not vim.list_contains(selected, number - 1) then
      table.insert(selected, number - 1)
    end
  end
  return (#selected == 1 or (choice.multiSelect and #selected > 1)) and selected or nil
end

--- Takes what the user typed: a choice of options, or else their own words.
---@param choice zagent.Choice
---@param answer zagent.ChoiceAnswer
---@param typed string
function M.take_text(choice, answer, typed)
  local selected = named_options(choice, typed)
  if selected then
    answer.selected = selected
  elseif typed ~= "" then
    answer.selected, answer.text = choice.multiSelect and answer.selected or {}, typed
  end
end

--- Selects an option. Where several can be selected, it toggles.
---@param choice zagent.Choice
---@param answer zagent.ChoiceAnswer
---@param number integer Counted from 1.
function M.select(choice, answer, number)
  if not (choice.options or {})[number] then
    error(("There is no option %d."):format(number), 0)
  end
  local others = vim.tbl_filter(function(index)
    return choice.multiSelect == true and index ~= number - 1
  end, answer.selected)
  if #others == #answer.selected or not choice.multiSelect then
    table.insert(others, number - 1)
  end
  table.sort(others)
  answer.selected = others
end

--- The answers as text for the draft, in case they cannot be delivered.
---@param choices zagent.Choice[]
---@param answers zagent.ChoiceAnswer[]
---@return string[] lines
function M.describe(choices, answers)
  local lines = {}
  for index, choice in ipairs(choices) do
    local words = vim.tbl_map(function(selected)
      return choice.options[selected + 1].label
    end, answers[index].selected)
    words[#words + 1] = answers[index].text
    lines[#lines + 1] = #words > 0 and choice.question .. " " .. table.concat(words, ", ") or nil
  end
  return lines
end

return M
