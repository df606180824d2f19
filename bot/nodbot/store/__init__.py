"""Where runs are kept: a TinyDB database for each, in the state folder.

runs/ID.json           journals of runs that have not ended
archive/XX/ID.json     journals of those that have, until `retention` is over
memory/XX/HASH.json    values that outlive runs
files/OWNER/...        uploads and large results
damaged/               journals that could not be read, set aside
index.sqlite           lists, ids and timers; delete it and it is rebuilt from the journals
locks/
"""

from nodbot.store.index import Row
from nodbot.store.journal import Conflict, Journal
from nodbot.store.store import Store

__all__ = ["Conflict", "Journal", "Row", "Store"]
