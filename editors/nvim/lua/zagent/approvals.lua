-- The queue of unanswered permission requests, oldest first. Each is answered exactly once, and the default is deny.

local task = require("zagent.task")

---@alias zagent.Decision "allow"|"allowSession"|"allowAlways"|"deny"

---@class zagent.PermissionRequest
---@field requestId string
---@field toolName string
---@field riskLevel "low"|"medium"|"high"
---@field reason string
---@field input table
---@field title? string
---@field diff? string
---@field suggestedRule? string
---@field agentName? string

---@class zagent.Approvals
---@field waiting zagent.PermissionRequest[]
---@field package replies table<string, function>
---@field package first_since integer
---@field package changed fun(settled: zagent.PermissionRequest?)
local Approvals = {}
Approvals.__index = Approvals

---@param changed fun(settled: zagent.PermissionRequest?) Called with the answered request, or with nil for a new one.
---@return zagent.Approvals
function Approvals.new(changed)
  return setmetatable({ waiting = {}, replies = {}, first_since = 0, changed = changed }, Approvals)
end

---@async
---@param request zagent.PermissionRequest
---@return { decision: zagent.Decision, feedback?: string }
function Approvals:ask(request)
  return task.await(function(done)
    table.insert(self.waiting, request)
    self.replies[request.requestId] = done
    self.first_since = #self.waiting == 1 and vim.uv.now() or self.first_since
    self.changed()
  end)
end

---@return zagent.PermissionRequest
function Approvals:first()
  return self.waiting[1] or error("No request is waiting.", 0)
end

---@return integer milliseconds
function Approvals:shown_for()
  return vim.uv.now() - self.first_since
end

---@param request { requestId: string, suggestedRule?: string } Ignored if it is already answered.
---@param decision zagent.Decision
---@param feedback? string
function Approvals:answer(request, decision, feedback)
  if (decision == "allowSession" or decision == "allowAlways") and not request.suggestedRule then
    error("This request can only be allowed once.", 0)
  end
  for index, waiting in ipairs(self.waiting) do
    if waiting.requestId == request.requestId then
      local reply = self.replies[waiting.requestId]
      self.replies[waiting.requestId] = nil
      table.remove(self.waiting, index)
      self.first_since = index == 1 and vim.uv.now() or self.first_since
      reply({ decision = decision, feedback = feedback ~= "" and feedback or nil })
      return self.changed(waiting)
    end
  end
end

function Approvals:deny_all()
  while self.waiting[1] do
    self:answer(self.waiting[1], "deny")
  end
end

return Approvals
