"""A contract from its start to its end, with a usual template and value and with ten times each."""

import json
from time import perf_counter

from tests.contracts.support import TEMPLATE, Office, approved

STEPS, ROUTES, ROUNDS = 10, 100, 5
LOOK = '  - {id: look-%d, tool: file.read, with: {file: "{{ params.file }}", key: "routes.0"}}\n'


def _case(office, steps, routes):
    """Writes the template, and gives what runs it. Every route is changed."""
    looks = "".join(LOOK % number for number in range(steps - 4))
    office.template(TEMPLATE.replace("steps:\n", "steps:\n" + looks), name := f"steps-{steps}")
    old, new = ([{"path": f"/{n}", "to": f"{host}-{n}"} for n in range(routes)] for host in "ab")

    def seconds():
        target = office.write("routes.json", json.dumps({"routes": old}, indent=2))
        began = perf_counter()
        run = approved(office.start(name, str(target), "routes", new))
        taken = perf_counter() - began
        assert run.result["outcome"] == "changed"
        return taken

    return seconds


def measure(folder):
    """For each, the least seconds at either size."""
    (root := folder.absolute() / "contracts").mkdir()
    with Office(root) as office:
        for name, sizes in {
            "contract, in steps": [(STEPS, 1), (10 * STEPS, 1)],
            "contract, in its value": [(4, ROUTES), (4, 10 * ROUTES)],
        }.items():
            cases = [_case(office, *size) for size in sizes]
            rounds = [[case() for case in cases] for _ in range(ROUNDS)]
            yield name, *map(min, zip(*rounds, strict=True))
