-- Keeps the line numbers of a draft's `@path:7-8` on the code that the user selected, however the file changes.

local Anchor = require("zagent.editor.anchor")

---@class zagent.Mentions
---@field package anchors table<string, zagent.Anchor> By the mention's text.
local Mentions = {}
Mentions.__index = Mentions

---@return zagent.Mentions
function Mentions.new()
  return setmetatable({ anchors = {} }, Mentions)
end

--- Ignores text that is no mention of lines.
---@param mention string
---@param buffer integer
---@param first integer
---@param last integer
function Mentions:track(mention, buffer, first, last)
  if mention:find('^@.*:%d+%-%d+"?$') and not self.anchors[mention] then
    self.anchors[mention] = Anchor.new(buffer, first, last)
  end
end

--- The draft with the present line numbers.
---@param draft string
---@return string
function Mentions:update(draft)
  local renamed, anchors = {}, {}
  for mention, anchor in pairs(self.anchors) do
    local first, last = anchor:lines()
    if first then
      renamed[mention] = mention:gsub('%d+%-%d+("?)$', ("%d-%d%%1"):format(first, last))
    end
  end
  local function rename(mention)
    if renamed[mention] then
      anchors[renamed[mention]], self.anchors[mention] = self.anchors[mention] or anchors[renamed[mention]], nil
    end
    return renamed[mention]
  end
  draft = draft:gsub('@"[^"\n]+"', rename):gsub('@[^%s"@]+:%d+%-%d+', rename)
  for mention, anchor in pairs(self.anchors) do
    anchors[mention] = anchors[mention] or anchor
  end
  self.anchors = anchors
  return draft
end

--- Stops following the mentions of a draft that has been sent.
---@param draft string
function Mentions:release(draft)
  for mention, anchor in pairs(self.anchors) do
    if draft:find(mention, 1, true) then
      anchor:release()
      self.anchors[mention] = nil
    end
  end
end

return Mentions
