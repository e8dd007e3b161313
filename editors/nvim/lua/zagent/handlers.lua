-- What the server may ask of the plugin: its requests and notifications, and the commands of its code actions.

local Session = require("zagent.session")
local context = require("zagent.editor.context")
local edits = require("zagent.editor.edits")
local navigation = require("zagent.editor.navigation")
local rename = require("zagent.editor.rename")
local task = require("zagent.task")

local M = {}

---@param app zagent.App
---@param event { sessionId: string, turnId?: string, type: string }
local function on_event(app, event)
  -- A turn may have made a commit, of which the server sends no word.
  if event.type == "review_changed" or (event.type == "turn_completed" and app.review.count > 0) then
    app.review.refresh_soon()
  end
  if event.type == "file_changed" and event.turnId then
    app.review.sources:note_change(event.turnId)
  end
  if not vim.list_contains(Session.DELTA_EVENTS, event.type) then
    local name = ("_" .. event.type):gsub("_(%l)", string.upper)
    vim.api.nvim_exec_autocmds("User", { pattern = "Zagent" .. name, data = event, modeline = false })
  end
end

---@param app zagent.App
---@return table<string, fun(params: any): any>
function M.methods(app)
  --- Sends pending buffer changes before the answer, because the server continues as soon as it has the answer.
  local function after_sync(answer)
    app.focus:report()
    return answer
  end
  local function encoding()
    return assert(app.connection.client).offset_encoding
  end
  return {
    ["zagent/event"] = function(event)
      app.session:after_opening(on_event, app, event)
    end,
    ["zagent/transcript"] = function(params)
      app.session:after_opening(app.session.on_transcript, app.session, params)
    end,
    ["zagent/session/state"] = function(chat)
      app.session:after_opening(app.chats.on_state, app.chats, chat)
    end,
    ["workspace/applyEdit"] = function(params)
      return after_sync(edits.apply(app.documents, params, encoding()))
    end,
    ["zagent/document/save"] = function(params)
      return after_sync({ saved = app.documents:save(params.uri) })
    end,
    ["zagent/document/reload"] = function(params)
      return after_sync({ reloaded = app.documents:reload(vim.uri_to_bufnr(params.uri)) })
    end,
    ["zagent/editor/diagnostics"] = function(params)
      local buffer = params.uri and app.documents:load(params.uri)
      return { diagnostics = app.diagnostics:collect(buffer, params.waitMs or 0) }
    end,
    ["zagent/editor/navigate"] = function(params)
      return { locations = navigation.locate(params, params.uri and app.documents:load(params.uri), encoding()) }
    end,
    ["zagent/editor/rename"] = function(params)
      return after_sync(rename.edit_for(params, app.documents:load(params.uri), encoding()))
    end,
  }
end

---@param range lsp.Range?
---@return integer? first Counted from 1.
---@return integer? last
local function lines_of(range)
  if type(range) == "table" then
    local first = range.start.line + 1
    return first, math.max(first, range["end"].line + (range["end"].character > 0 and 1 or 0))
  end
end

--- The server's code actions would otherwise open the chat file of editors with no plugin.
---@param app zagent.App
---@return table<string, fun(command: lsp.Command)>
function M.commands(app)
  local commands = {
    ["zagent.chat"] = function()
      app:show(true)
    end,
    ["zagent.ask"] = function(message, uri, range)
      local mention = type(uri) == "string" and context.file(app.session, vim.uri_to_fname(uri), lines_of(range))
      app:ask(mention and message .. "\n" .. mention or message)
    end,
    ["zagent.attach"] = function(uri, range)
      app:attach(app.documents:load(uri), lines_of(range))
    end,
    ["zagent.edit"] = function(instruction, uri, range)
      local first, last = lines_of(range)
      app.inline:ask(app.documents:load(uri), first, last, instruction)
    end,
  }
  return vim.tbl_map(function(run)
    return function(command)
      task.run(function()
        run(unpack(command.arguments or {}))
      end)
    end
  end, commands)
end

return M
