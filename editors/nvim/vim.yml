# The globals that selene is to accept. lua-language-server checks how they are used.
base: lua51
globals:
  vim:
    any: true
