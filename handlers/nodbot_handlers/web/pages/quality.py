"""What people made of reviews' findings, for each rule, model and template version."""

from nodbot.tools import tallies
from nodbot_handlers.web.pages.looking import Look, Page


def show(look: Look) -> Page:
    look.setup.access.require_start(look.person, look.setup.workflows.for_run("review"))
    return Page("quality.html", {"tallies": tallies.read(look.app.store), "follows": "runs"})
