"""The interfaces between the runtime and its models, tools, files and editor. The runtime imports no implementation."""
