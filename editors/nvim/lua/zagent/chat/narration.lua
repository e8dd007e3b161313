-- What each event, and each entry of the log, adds to the transcript. Unknown types add nothing.

local text = require("zagent.text")

local M = {}

local ENDINGS =
  { cancelled = "Cancelled.", blocked = "A hook blocked the prompt.", limit = "The turn reached a limit." }

---@param transcript zagent.Transcript
---@param ending { status: string, error?: { message: string } }
local function end_turn(transcript, ending)
  transcript:end_step()
  if ending.status ~= "completed" then
    local message = ending.error and ending.error.message or ENDINGS[ending.status] or "The turn failed."
    transcript:notice(message, ending.status == "cancelled" and "ZagentMuted" or "ZagentError")
  end
end

---@param transcript zagent.Transcript
---@param payload { text: string }
local function user(transcript, payload)
  transcript:user(payload.text)
end

---@param transcript zagent.Transcript
---@param payload { name: string, text: string }
local function context(transcript, payload)
  if payload.text ~= "" then
    transcript:aside((("Context: " .. payload.name):gsub("^Context: attached:", "Attached")), payload.text)
  end
end

---@param transcript zagent.Transcript
---@param payload { summary: string }
local function summary(transcript, payload)
  transcript:aside("Summary of the conversation so far", payload.summary)
end

---@type table<string, fun(transcript: zagent.Transcript, payload: table)>
local EVENTS = {
  turn_input_received = user,
  turn_steer_drained = user,
  turn_completed = end_turn,
  context_added = context,
  compact_boundary = summary,
  text_delta = function(transcript, payload)
    transcript:stream("text", payload.text)
  end,
  reasoning_delta = function(transcript, payload)
    transcript:stream("reasoning", payload.text)
  end,
  usage = function(transcript)
    transcript:end_step()
  end,
  model_retry = function(transcript, payload)
    transcript:withdraw_step()
    transcript:notice(("Trying again in %.0f s: %s"):format(payload.delayMs / 1000, payload.message), "ZagentWarning")
  end,
  warning = function(transcript, payload)
    transcript:notice(payload.message, "ZagentWarning")
  end,
  tool_started = function(transcript, payload)
    transcript:begin_call(
      payload.toolCallId,
      payload.title,
      payload.toolName == "Bash" and type(payload.input.command) == "string" and payload.input.command or nil
    )
  end,
  tool_output = function(transcript, payload)
    transcript:call_output(payload.toolCallId, payload.text)
  end,
  tool_finished = function(transcript, payload)
    transcript:end_call(payload.toolCallId, payload.output, payload.isError, payload.diff)
  end,
  hook_run_finished = function(transcript, payload)
    if payload.outcome ~= "ok" and payload.outcome ~= "cancelled" then
      transcript:aside(
        ("%s hook: %s"):format(payload.event, payload.outcome),
        payload.command .. "\n" .. (payload.message or "")
      )
    end
  end,
  subagent_spawned = function(transcript, payload)
    transcript:link(payload.taskId, payload.toolCallId)
  end,
  subagent_progress = function(transcript, payload)
    if payload.status == "running" then
      transcript:call_output(payload.taskId, payload.title .. "\n")
    end
  end,
  subagent_message = function(transcript, payload)
    transcript:call_output(payload.taskId, payload.text .. "\n")
  end,
  subagent_stopped = function(transcript, payload)
    transcript:aside("Subagent " .. payload.status, payload.text)
  end,
  compact_completed = function(transcript, payload)
    local before, after = text.tokens(payload.preCompactTokenCount), text.tokens(payload.postCompactTokenCount)
    if payload.state == "completed" then
      transcript:notice(("Compacted %s tokens to %s."):format(before, after))
    elseif payload.trigger == "manual" then
      transcript:notice("Nothing was compacted: " .. (payload.reason or ""))
    end
  end,
  compact_failed = function(transcript, payload)
    transcript:notice(("Compaction %s: %s"):format(payload.state, payload.reason), "ZagentWarning")
  end,
  microcompact_boundary = function(transcript, payload)
    transcript:notice(("Old tool results were put aside, saving %s tokens."):format(text.tokens(payload.tokensSaved)))
  end,
}

---@type table<string, fun(transcript: zagent.Transcript, entry: table)>
local ENTRIES = {
  meta_user = context,
  turn_completed = end_turn,
  compact_boundary = summary,
  user = function(transcript, entry)
    if entry.origin == "subagent" then
      transcript:aside("Report of a background task", entry.text)
    else
      transcript:user(entry.text)
    end
  end,
  assistant = function(transcript, entry)
    transcript:stream("reasoning", entry.message.reasoning or "")
    transcript:stream("text", entry.message.text or "")
    transcript:end_step()
  end,
  tool_result = function(transcript, entry)
    transcript:begin_call(entry.toolCallId, entry.title or entry.toolName)
    transcript:end_call(entry.toolCallId, entry.text, entry.isError, entry.diff)
  end,
  command = function(transcript, entry)
    transcript:user(entry.text)
    transcript:stream("text", entry.reply)
    transcript:end_step()
  end,
}

---@param transcript zagent.Transcript
---@param event zagent.Event
function M.event(transcript, event)
  if EVENTS[event.type] then
    EVENTS[event.type](transcript, event.payload)
  end
end

---@param transcript zagent.Transcript
---@param entry zagent.Entry
function M.entry(transcript, entry)
  if ENTRIES[entry.type] then
    ENTRIES[entry.type](transcript, entry)
  end
end

return M
