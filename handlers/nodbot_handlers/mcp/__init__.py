"""Workflows as MCP tools. Only `protocol` and `sessions` import the SDK, which takes a second."""
