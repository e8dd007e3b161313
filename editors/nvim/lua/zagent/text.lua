-- Pure functions on text.

local M = {}

---@param text string
---@return string[]
function M.lines(text)
  text = text:gsub("\r\n", "\n"):gsub("\n$", "")
  return text == "" and {} or vim.split(text, "\n", { plain = true })
end

--- Joins the text into one line of at most `limit` characters.
---@param text string
---@param limit integer
---@return string
function M.truncate(text, limit)
  local line = vim.trim((text:sub(1, limit * 8):gsub("[%z\1-\32]+", " ")))
  return vim.fn.strchars(line) > limit and vim.fn.strcharpart(line, 0, limit - 1) .. "…" or line
end

--- Like `truncate`, for a width in screen cells.
---@param text string
---@param width integer
---@return string
function M.fit(text, width)
  local line = M.truncate(text, math.max(width, 1))
  while vim.api.nvim_strwidth(line) > math.max(width, 1) do
    line = M.truncate(line, vim.fn.strchars(line) - 1)
  end
  return line
end

--- Breaks the text into lines of at most `width` cells, between words where it can.
---@param text string
---@param width integer
---@param limit? integer Lines beyond this many are left out, and "…" stands for them.
---@return string[]
function M.wrap(text, width, limit)
  local lines = {}
  for _, line in ipairs(M.lines(text)) do
    line = line:gsub("\t", "  "):gsub("[%z\1-\31]", " ")
    repeat
      if #lines == limit then
        return vim.list_extend(lines, { "…" })
      end
      local head = vim.fn.strcharpart(line, 0, width)
      while vim.api.nvim_strwidth(head) > width do
        head = vim.fn.strcharpart(head, 0, vim.fn.strchars(head) - 1)
      end
      head = #head < #line and head:match("^(.*%S +)") or head
      lines[#lines + 1], line = head, line:sub(#head + 1)
    until line == ""
  end
  return lines
end

--- Wraps the text in a Markdown fence that is longer than any fence inside it.
---@param text string
---@param language string
---@return string
function M.fenced(text, language)
  local fence = "```"
  for run in text:gmatch("```+") do
    fence = #run >= #fence and run .. "`" or fence
  end
  return ("%s%s\n%s\n%s"):format(fence, language, text, fence)
end

---@param count integer
---@return string
function M.tokens(count)
  if count < 1000 then
    return tostring(count)
  end
  local thousands = count < 999500
  local scaled = count / (thousands and 1e3 or 1e6)
  return (scaled < 10 and "%.1f" or "%.0f"):format(scaled):gsub("%.0$", "") .. (thousands and "k" or "M")
end

return M
