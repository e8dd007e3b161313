-- The options and their defaults. An invalid option is reported and ignored; the others still apply.

local M = {}

---@class zagent.Options
---@field cmd? string[] The server's command.
---@field env? table<string, string> Added to the server's environment.
---@field settings? table The keys of config.toml.
---@field root? fun(): string? The project's folder.
---@field autostart? boolean Start the server with Neovim, for its code actions.
---@field review? boolean Show unreviewed hunks in buffers.
---@field panel? { side?: "left"|"right", width?: number, prompt_height?: integer }
---@field keys? table<string, string|false>

---@class zagent.Config
---@field cmd string[]
---@field env table<string, string>
---@field settings table
---@field root fun(): string?
---@field autostart boolean
---@field review boolean
---@field panel { side: "left"|"right", width: number, prompt_height: integer }
---@field keys table<string, string|false>

--- A repository of dotfiles must not make the whole home folder the workspace.
---@return string?
local function project_root()
  local root = vim.fs.root(vim.fn.getcwd(), ".git")
  return root ~= vim.fs.normalize("~") and root or nil
end

---@return zagent.Config
local function defaults()
  return {
    cmd = { "zagent-lsp" },
    env = {},
    settings = {},
    root = project_root,
    autostart = false,
    review = true,
    panel = { side = "right", width = 0.4, prompt_height = 3 },
    keys = {
      edit = "gre",
      open = "grz",
      send = "<C-s>",
      cancel = "<C-c>",
      retry = "gR",
      close = "q",
      mode = "<S-Tab>",
      sessions = "gl",
      new = "gC",
      help = "g?",
      allow = "ga",
      allow_turn = "gy",
      allow_session = "gs",
      allow_always = "gA",
      deny = "gn",
      deny_with_reason = "gN",
      diff = "gd",
      exclude = "go",
      next_file = "]f",
      previous_file = "[f",
      back = "gb",
      next_hunk = "]h",
      previous_hunk = "[h",
      keep = "ga",
      reject = "gn",
      reject_with_comment = "gN",
    },
  }
end

---@param value any
---@return boolean
local function is_nonempty_string(value)
  return type(value) == "string" and value ~= ""
end

--- What the option must be, if `value` is not that.
---@param name string
---@param value any
---@param default any
---@return string?
local function requirement(name, value, default)
  local ok, wanted = type(value) == type(default), "a " .. type(default)
  if name == "cmd" then
    ok, wanted =
      vim.islist(value) and #value > 0 and vim.iter(value):all(is_nonempty_string), 'a list such as { "zagent-lsp" }'
  elseif name == "panel.side" then
    ok, wanted = value == "left" or value == "right", '"left" or "right"'
  elseif name == "panel.width" then
    ok, wanted = ok and value > 0 and value < 10000, "a number of columns, or a share of the screen below 1"
  elseif name == "panel.prompt_height" then
    ok, wanted = ok and value >= 1 and value < 1000 and value % 1 == 0, "a whole number of lines"
  elseif vim.startswith(name, "keys.") then
    ok, wanted = value == false or is_nonempty_string(value), "a key or false"
  end
  return not ok and wanted or nil
end

---@param into table
---@param given table
---@param prefix string
---@param problems string[]
local function merge(into, given, prefix, problems)
  for key, value in pairs(given) do
    local name = prefix .. tostring(key)
    local wanted = requirement(name, value, into[key])
    if into[key] == nil then
      local known = vim.tbl_keys(into)
      table.sort(known)
      local hint = prefix == "" and " Keys of config.toml go under `settings`." or ""
      table.insert(problems, ("`%s` is not an option. Use one of: %s.%s"):format(name, table.concat(known, ", "), hint))
    elseif wanted then
      table.insert(problems, ("`%s` must be %s. The default is used."):format(name, wanted))
    elseif name == "panel" or name == "keys" then
      merge(into[key], value, name .. ".", problems)
    else
      into[key] = value
    end
  end
end

---@param given any
---@return zagent.Config config
---@return string[] problems
function M.resolve(given)
  local config, problems = defaults(), {}
  if type(given) == "table" then
    merge(config, given, "", problems)
  elseif given ~= nil then
    problems = { "setup() takes a table of options." }
  end
  table.sort(problems)
  return config, problems
end

return M
