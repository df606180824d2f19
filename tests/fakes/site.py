"""A web site with the pages that a test gives it, and a SearXNG."""

from tests.fakes.http import Response, Server


def html(body, encoding="utf-8", charset=""):
    kind = "text/html" + (f"; charset={charset}" if charset else "")
    return Response(body=body.encode(encoding), headers={"Content-Type": kind})


def redirect(url, **headers):
    return Response(302, b"", {"Location": url, **headers})


class FakeSite(Server):
    """`pages` has a `Response` for each path, or a function that gives one."""

    def __init__(self, pages=None, tls=None):
        super().__init__(tls)
        self.pages, self.host = dict(pages or {}), f"127.0.0.1:{self.port}"

    @property
    def paths(self):
        return [request.path for request in self.requests]

    def respond(self, request):
        page = self.pages.get(request.path, Response(404, b"Not found"))
        return page() if callable(page) else page


class FakeSearxng(Server):
    """As installed, it has only the format `html`, and refuses the others with 403."""

    def __init__(self, results=(), formats=("html", "json")):
        super().__init__()
        self.results, self.formats = list(results), formats

    def respond(self, request):
        if request.path not in ("/", "/search"):
            return Response(404, b"Page not found")
        if (wanted := request.query.get("format", "html")) not in self.formats:
            return Response(403, b"Forbidden")
        if wanted == "html":
            return html("<html><title>SearXNG</title></html>")
        if not request.query.get("q"):
            return Response(400, {"error": "No query"})
        return Response(body={"query": request.query["q"], "results": self.results, "answers": []})
