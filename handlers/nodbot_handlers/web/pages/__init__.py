"""The web pages: Chat, Inbox, Runs, Overview and Quality. `site` has their addresses.

Every command may import `transcript`, so nothing that it needs may load Starlette or Jinja.
"""
