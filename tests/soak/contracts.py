"""The contracts' part of the world: a settings file in git, and two admin services."""

import json
import re
from collections import Counter

from tests.fakes.admin import TOKEN, Admin
from tests.fakes.http import Response
from tests.soak import planted
from tests.soak.weather import LOST
from tests.support import Checkout

WORKFLOWS = ("contract", "change-setting", "change-api", "grant-permission", "revert")
HELD = {"password": planted.PASSWORD, "cloud": planted.AWS, "login": planted.DEPLOY}


class Forgetful(Admin):
    """It ignores idempotency keys, so a lost reply leaves a doubt that only a person can settle."""

    def _once(self, request):
        return self._answer(request)


class Targets:
    def __init__(self, folder, weather):
        self.services = {"admin": Admin(), "legacy": Forgetful()}
        self.services["legacy"].settings["idempotent"] = False
        faults = [LOST, LOST, Response(500, {"detail": f"No luck with {TOKEN}"})]
        for service in self.services.values():
            weather.cover("admin", service, lambda _: faults)
        self.checkout, self.reverted = Checkout(folder / "conf"), set()
        held = "".join(f"  {key}: {value}\n" for key, value in HELD.items())
        self.checkout.commit("base", {"app.yaml": f"# The shop\nshop:\n{held}"})

    @property
    def settings(self):
        services = {f"services.{name}": one.settings for name, one in self.services.items()}
        return services | {"repos.conf": {"path": str(self.checkout.path)}}

    def resource(self, tag, dice):
        """Makes one for this errand, and gives its service's name."""
        name = dice.choice(list(self.services))
        self.services[name].resources[f"users/{tag}"] = HELD | {"permissions": ["read"]}
        return name

    def changes(self):
        """How often each thing was done, by the step that does it and the errand's tag."""
        found = Counter(
            ("sync" if method == "POST" else "modify", path.partition("/")[2])
            for service in self.services.values()
            for method, path in service.applied[:]
        )
        text = (self.checkout.path / "app.yaml").read_text("utf-8")
        found.update(("modify", tag) for tag in re.findall(r"(?m)^  (t\d+)\w*:", text))
        log = self.checkout.git("log", "--format=%s %D", "main")
        for tag, rest in re.findall(r"shop\.(t\d+)(.*)", log):
            found.update([("sync", tag), *[("tag", tag)] * rest.count("tag: ")])
        return found

    def is_intact(self):
        """Whether the secrets beside the keys that were changed are as they were."""
        held = [one for service in self.services.values() for one in service.resources.values()]
        texts = [*map(json.dumps, held), (self.checkout.path / "app.yaml").read_text("utf-8")]
        texts.append(self.checkout.git("show", "main:app.yaml"))
        return all(value in text for text in texts for value in HELD.values())
