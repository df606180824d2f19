"""What `nodbot eval` runs for each case: the review's reading, with nothing shown or remembered."""

from typing import Any

from nodbot import Context, Flow, workflow
from nodbot.tools.changes import Change

from .review.examining import examine


@workflow
def _review_case(ctx: Context, change: Change, models: list[str]) -> Flow[dict[str, Any]]:
    examined = yield from examine(ctx, change, models=models, fresh=True)
    asked = filter(None, [*examined.readers, examined.judge])
    errors = [str(cause) for reader in asked for cause in reader.failed.values()]
    return {"findings": examined.findings, "errors": errors}
