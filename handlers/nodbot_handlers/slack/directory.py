"""What Slack knows about people: their groups, their names and their organisation."""

import threading
import time
from collections.abc import Callable, Set
from contextlib import suppress

from nodbot.errors import ServiceError, WorkflowError
from nodbot.i18n import suggestion, t
from nodbot.replay.history import Json
from nodbot_handlers.slack.api import Api, Rejected

FRESH = 30.0  # someone who leaves a group may still count for this long
FRESH_FAILURE = 2.0


class Directory:
    def __init__(self, api: Api, clock: Callable[[], float] = time.monotonic) -> None:
        self._api, self._clock = api, clock
        self._known: dict[str, tuple[float, Json]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def members(self, group: str) -> Set[str]:
        """`group` is "S0123" or "@handle". An old answer never stands in for a failed look-up."""
        try:
            id = self._group_id(group) if group.startswith("@") else group
            found = self._ask("usergroups.users.list", usergroup=id)
        except Rejected as error:
            if error.code in ("no_such_subteam", "subteam_not_found"):
                raise WorkflowError(t("slack.no_group", name=group, hint="")) from None
            if error.code in ("plan_upgrade_required", "paid_teams_only"):
                raise WorkflowError(t("slack.no_groups", name=group)) from None
            raise
        return {f"slack:{user}" for user in found["users"]}

    def _group_id(self, handle: str) -> str:
        groups = self._ask("usergroups.list")["usergroups"]
        ids = {f"@{group['handle']}".casefold(): str(group["id"]) for group in groups}
        if handle.casefold() not in ids:
            raise WorkflowError(t("slack.no_group", name=handle, hint=suggestion(handle, ids)))
        return ids[handle.casefold()]

    def name(self, user: str) -> str:
        return str(self._user(user).get("name", ""))

    def is_colleague(self, user: str, team: str) -> bool:
        """`team` is the user's own, as their request gave it. In doubt the answer is no."""
        me = self._api.identity
        if team and team in (me.team, me.enterprise):
            return True
        if team and not me.enterprise:
            return False
        found = self._user(user)  # of another workspace in one enterprise, or of no stated team
        enterprise = (found.get("enterprise_user") or {}).get("enterprise_id")
        return found.get("team_id") == me.team or bool(enterprise and enterprise == me.enterprise)

    def _user(self, user: str) -> Json:
        with suppress(ServiceError):
            return self._ask("users.info", user=user)["user"]
        return {}

    def _ask(self, method: str, **arguments: str) -> Json:
        """Many threads make one call: Slack allows only 20 a minute for groups."""
        key = f"{method} {arguments}"
        with self._locks.setdefault(key, threading.Lock()):
            until, found = self._known.get(key, (None, None))
            if until is None or until <= self._clock():
                try:
                    found, lifetime = self._api.call(method, **arguments), FRESH
                except ServiceError as error:
                    found, lifetime = error, FRESH_FAILURE
                self._known[key] = (self._clock() + lifetime, found)
        if isinstance(found, ServiceError):
            raise found.with_traceback(None)
        return found
