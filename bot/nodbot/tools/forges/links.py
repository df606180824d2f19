"""From a merge request's address in a browser to its project and number."""

import re
from urllib.parse import unquote, urlsplit


def locate(
    url: str, forge: str, page: re.Pattern[str], *, www: bool = False
) -> tuple[str, int] | None:
    """None unless `url` is under the address `forge`. `page` finds both in the rest of its path."""
    given, own = urlsplit(url), urlsplit(forge)
    ports = [None if port in (80, 443) else port for port in (given.port, own.port)]
    hosts = (own.hostname, f"www.{own.hostname}") if www else (own.hostname,)
    if given.hostname not in hosts or ports[0] != ports[1]:
        return None
    root, path = own.path, unquote(given.path)
    found = path.casefold().startswith(root.casefold()) and page.fullmatch(path, len(root))
    return (found[1], int(found[2])) if found else None
