"""The ways in and out: the router, the terminal and the chat platforms."""
