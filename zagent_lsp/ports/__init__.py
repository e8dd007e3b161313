"""The seams between the runtime and what it drives. The runtime knows these types and no implementation."""
