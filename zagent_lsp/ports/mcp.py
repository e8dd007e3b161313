"""What permissions and hooks need to know of an MCP tool."""

from zagent_lsp.base.value import Value


class McpNames(Value):
    """The names that users write for a tool and its server, where the model is given a shorter or a safer one."""

    tool: tuple[str, ...] = ()
    server: tuple[str, ...] = ()
