"""Jinja, and what every page is given."""

from functools import cache
from typing import Any

import jinja2
from starlette.responses import HTMLResponse, Response

from nodbot.app import App
from nodbot.bundled import DATA
from nodbot.i18n import t


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(DATA / "web"), autoescape=True, auto_reload=False
    )
    environment.globals["t"] = t
    return environment


def render(
    app: App, visit: Any, template: str, /, status_code: int = 200, **values: Any
) -> Response:
    page = _templates().get_template(template)
    return HTMLResponse(
        page.render(values, visit=visit, language=app.settings.language), status_code
    )
