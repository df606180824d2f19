"""The ways into a contract, besides a template's own command. `interpreter.py` carries it out."""

from typing import Any

from nodbot import Call, Context, Flow, workflow
from nodbot.tools import vetted
from nodbot.tools.contracts.commands import keeper
from nodbot.tools.contracts.instances import InstanceFile, read_change, read_instance, reverting


@workflow
def contract(ctx: Context, file: InstanceFile, *, dry_run: bool = False) -> Flow[Any]:
    """Make the change that a YAML contract describes, after a preview and a confirmation.

    FILE names a template and gives its values. In chat, attach it. With --dry-run, the run stops
    after the preview.
    """
    found = yield from Call(read_instance, ctx, file, dry_run).named("find-target")
    return (yield from keeper(found["template"])(ctx, found))


@vetted(lambda args, scope: reverting(args["run"], scope))
@workflow(open=True)  # it asks for access to the template
def revert(ctx: Context, run: str, *, dry_run: bool = False) -> Flow[Any]:
    """Put back the value that a contract's run changed, through the same confirmation."""
    found = yield from Call(read_change, ctx, run, dry_run).named("find-target")
    return (yield from keeper(found["template"])(ctx, found))
