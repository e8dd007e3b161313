-- Highlights Markdown with Neovim's tree-sitter parsers, a few lines at a time.
-- The cost of a redraw therefore does not grow with the reply, and an open fence cannot spill into the next block.

local PIECE_BYTES = 1000
local CONCEALED = { emphasis_delimiter = true, code_span_delimiter = true }

---@class zagent.Span
---@field first integer A byte column.
---@field last integer
---@field group string
---@field conceal? string

---@class zagent.Piece
---@field first integer
---@field last integer
---@field fence? string The line that opened the code block in which this piece begins.
---@field fence_at_end? string
---@field spans? table<integer, zagent.Span[]> By line.

---@class zagent.Markdown
---@field package lines string[]
---@field package pieces zagent.Piece[]
local Markdown = {}
Markdown.__index = Markdown

---@param lines string[] They may grow; say so with `forget`.
---@return zagent.Markdown
function Markdown.new(lines)
  return setmetatable({ lines = lines, pieces = {} }, Markdown)
end

---@param first_line integer This and later lines have changed.
function Markdown:forget(first_line)
  while #self.pieces > 0 and self.pieces[#self.pieces].last >= first_line - 1 do
    table.remove(self.pieces)
  end
end

---@param fence string? The open one.
---@param line string
---@return string? fence The one open after `line`.
local function fence_after(fence, line)
  local mark, rest = line:match("^%s*([`~][`~][`~]+)(.*)")
  if not mark then
    return fence
  elseif not fence then
    return not rest:find("`", 1, true) and line or nil
  end
  return not (vim.startswith(mark, fence:match("[`~]+")) and not rest:find("%S")) and fence or nil
end

--- A piece ends between paragraphs, or at a line's end once it is large.
---@package
---@param index integer
---@return zagent.Piece
function Markdown:piece_at(index)
  local pieces, lines = self.pieces, self.lines
  while #pieces == 0 or pieces[#pieces].last < index do
    local previous = pieces[#pieces] or { last = 0 }
    local last, bytes, fence = previous.last, 0, previous.fence_at_end
    repeat
      last = last + 1
      bytes, fence = bytes + #lines[last] + 1, fence_after(fence, lines[last])
    until last >= #lines or bytes > PIECE_BYTES or (not fence and lines[last] == "" and lines[last + 1]:find("^%S"))
    table.insert(
      pieces,
      { first = previous.last + 1, last = last, fence = previous.fence_at_end, fence_at_end = fence }
    )
  end
  local at = #pieces
  while pieces[at].first > index do
    at = at - 1
  end
  return pieces[at]
end

---@param lines string[]
---@param piece zagent.Piece
---@param spans table<integer, zagent.Span[]> Filled in.
local function parse(lines, piece, spans)
  local source = (piece.fence and piece.fence .. "\n" or "")
    .. table.concat(lines, "\n", piece.first, piece.last)
    .. "\n"
  local offset = piece.first - (piece.fence and 1 or 0)
  local parser = vim.treesitter.get_string_parser(source, "markdown")
  parser:parse(true)
  parser:for_each_tree(function(tree, language_tree)
    local language = language_tree:lang()
    local query = vim.treesitter.query.get(language, "highlights")
    if not query then
      return
    end
    for id, node in query:iter_captures(tree:root(), source) do
      local name = query.captures[id]
      local top, left, bottom, right = node:range()
      local conceal = name == "conceal" and CONCEALED[node:type()] and "" or nil
      if conceal or not (name:find("^_") or name:find("spell$") or name == "conceal") then
        for index = math.max(top + offset, piece.first), math.min(bottom + offset, piece.last) do
          spans[index] = spans[index] or {}
          table.insert(spans[index], {
            first = index == top + offset and left or 0,
            last = index == bottom + offset and right or #lines[index],
            group = ("@%s.%s"):format(name, language),
            conceal = conceal,
          })
        end
      end
    end
  end)
end

---@param index integer
---@param may_parse boolean
---@return zagent.Span[]? spans Nil if the line is not parsed yet and may not be.
function Markdown:spans(index, may_parse)
  local piece = self:piece_at(index)
  if not piece.spans and may_parse then
    piece.spans = {}
    -- Without the parsers, or with a broken query for some language, the text stays plain.
    pcall(parse, self.lines, piece, piece.spans)
  end
  return piece.spans and (piece.spans[index] or {})
end

return Markdown
