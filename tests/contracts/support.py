"""A bot with a folder of templates, a menu to change, and a team."""

import textwrap

import pytest
from ruamel.yaml import YAML

from nodbot.errors import UsageError
from nodbot.testing import Harness
from nodbot.tools.contracts import audit
from tests.world import TEAM

MENU = "# The menu\nadmin:\n  visible: true  # for now\n  title: Admin\n  version: '1.9'\n"
HIDDEN = MENU.replace("true", "false")
EXAMPLE = """\
template: change-setting
params: {file: menu.yaml, key: admin.visible, value: false}
forbiddenTools: [shell]
"""
RESOURCES = {
    "menus/admin": {"visible": True, "title": "Admin"},
    "users/mei": {"name": "Mei", "permissions": ["read"]},
}
# Lines 1 to 11.
TEMPLATE = """\
params: {file: file, key: string, value: any}
steps:
  - id: query-current
    tool: file.read
    with: {file: "{{ params.file }}", key: "{{ params.key }}"}
  - id: preview-diff
    diff: {new: "{{ params.value }}"}
  - id: confirm
    confirm: {}
  - id: modify
    tool: file.write
"""


class Office(Harness):
    def __init__(self, root):
        self.root, self.script = root, []
        self.settings = TEAM | {"workflows": [str(root / "flows")]}
        (root / "flows").mkdir()
        self.menu = self.write("menu.yaml", MENU)
        super().__init__(replies=lambda prompt: self.script.pop(0), settings=self.settings)

    def set(self, **more):
        self.settings = self.settings | more
        self.configure(self.settings)

    def write(self, name, content):
        (path := self.root / name).parent.mkdir(exist_ok=True)
        raw = content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        path.write_bytes(raw)
        return path

    def template(self, source, name="own"):
        path = self.write(f"flows/{name}.yaml", source)
        self.set()
        return path

    @property
    def problems(self):
        return [problem.text for problem in self._setup.workflows.problems]

    def contract(self, source=EXAMPLE, **options):
        return self.start("contract", str(self.write("change.yaml", source)), **options)

    def hide(self, template="change-setting", **options):
        return self.start(template, "menu.yaml", "admin.visible", False, **options)

    def no_revert(self, run, error=UsageError, **options):
        """Why `revert` is refused, which leaves no run behind."""
        before = len([*self._engine.store.histories()])
        with pytest.raises(error) as refusal:
            self.start("revert", run.id, **options)
        assert len([*self._engine.store.histories()]) == before
        return str(refusal.value)

    def stored(self):
        return b"".join(p.read_bytes() for p in self._folder.rglob("*") if p.is_file())


def record(run):
    """`show RUN --yaml`, as another program would read it."""
    text = audit.as_yaml(run._history, run._harness._setup.masker)
    return YAML(typ="safe").load("%YAML 1.1\n---\n" + text)


def statuses(run):
    return {step["id"]: step["status"] for step in record(run)["steps"]}


def approved(run):
    run.answer("yes")
    return run
