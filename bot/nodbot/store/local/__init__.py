"""The store of one machine: a TinyDB database for each run, in the state folder.

runs/ID.json           journals of runs that have not ended
archive/X/ID.json      journals of those that have, until `retention` is over
memory/XX/HASH.json    values that outlive runs
files/OWNER/...        uploads and large results
damaged/               journals that could not be read, set aside
index.sqlite           lists, ids and timers; delete it and it is rebuilt from the journals
locks/
wake                   the loopback port at which the server takes news
"""

from nodbot.store.local.store import LocalStore

__all__ = ["LocalStore"]
