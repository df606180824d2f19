"""Who is who, and who may do what.

Wherever people are listed, a name is a person or group from `[people]`, "everyone", a person's id
such as "slack:U0123", or a Slack user group ("@oncall" or "S0123"). Members are looked up afresh.
"""

import getpass
import json
from collections.abc import Callable, Iterable, Set

from nodbot.definition import AnyWorkflow
from nodbot.errors import Refused, ServiceError, WorkflowError
from nodbot.i18n import suggestion, t
from nodbot.people import WEB, Conversation, Person, unrestricted
from nodbot.settings.platforms import ChatChannel
from nodbot.settings.schema import EVERYONE, OUTSIDE_NAME, Settings

# Gives the ids of a platform's user group, such as {"slack:U0123"}, or raises ServiceError.
Directory = Callable[[str], Set[str]]


class Access:
    def __init__(self, settings: Settings, directory: Directory) -> None:
        self._settings = settings
        self._directory = directory
        self._owners = {id: name for name, p in settings.people.items() for id in p.ids(name)}
        # What someone did with a token is still theirs once that token is taken away.
        self._owners |= {f"{WEB}:{name}": name for name in settings.people}

    def person(self, id: str, nickname: str = "") -> Person:
        return Person(id, self._owners.get(id) or nickname or id.partition(":")[2])

    def operator(self) -> Person:
        try:
            login = getpass.getuser()
        except (KeyError, OSError):  # a container's user may have no name
            login = "operator"
        return self.person(f"login:{login}")

    def key(self, id: str) -> str:
        """The same for all of one person's ids. Never a nickname: anyone can change theirs."""
        return self._owners.get(id, id)

    def same(self, one: Person, other: Person) -> bool:
        return self.key(one.id) == self.key(other.id)

    def groups(self, person: Person) -> list[str]:
        known = self._settings.people.get(self._owners.get(person.id, ""))
        return known.groups if known else []

    def members(self, name: str) -> set[str]:
        """The keys of the people whom `name` stands for. Not for "everyone"."""
        people = self._settings.people
        if found := {who for who, p in people.items() if name == who or name in p.groups}:
            return found
        if name in self._owners:  # such as "web:lead", from `ctx.answers`
            return {self._owners[name]}
        if not OUTSIDE_NAME.fullmatch(name):
            raise WorkflowError(
                t("access.unknown_name", name=name, hint=suggestion(name, self._settings.names))
            )
        if ":" in name and not name.startswith("slack:S"):
            return {self.key(name)}
        return {self.key(id) for id in self._directory(name.removeprefix("slack:"))}

    def among(self, person: Person, names: Iterable[str]) -> bool:
        """A group that cannot be looked up admits nobody. If that decides it, this raises."""
        trouble: ServiceError | None = None
        for name in sorted(names, key=lambda name: name not in self._settings.names):
            try:
                if name == EVERYONE or self.key(person.id) in self.members(name):
                    return True
            except WorkflowError:
                continue  # removed from the settings since
            except ServiceError as error:
                trouble = error
        if trouble:
            raise trouble
        return False

    def may_start(self, person: Person, name: str, workflow: AnyWorkflow | None) -> bool:
        if unrestricted(person):
            return True
        if name in self._settings.access:
            return self.among(person, self._settings.access[name])
        return workflow is not None and workflow.open

    def require_start(self, person: Person, workflow: AnyWorkflow) -> None:
        if self.may_start(person, workflow.name, workflow):
            return
        name = self._owners.get(person.id)
        allowed = [*self._settings.access.get(workflow.name, []), name or person.id]
        line = f"{workflow.name} = {json.dumps(allowed, ensure_ascii=False)}"
        raise Refused(t("access.closed", workflow=workflow.name, line=line))

    def conversations(self, name: str) -> list[Conversation]:
        """Where to reach a configured channel, or each person whom `name` stands for."""
        if channel := self._settings.channels.get(name):
            # A webhook's address is a secret, so the journal knows such a channel by its name.
            return [
                Conversation(channel.kind, channel.id if isinstance(channel, ChatChannel) else name)
            ]
        try:
            keys = self.members(name)
        except WorkflowError:
            hint = suggestion(name, {*self._settings.channels, *self._settings.names} - {EVERYONE})
            raise WorkflowError(t("access.unknown_place", name=name, hint=hint)) from None
        except ServiceError as error:
            if error.lasting:  # or the run would wait for it in silence
                raise WorkflowError(str(error)) from None
            raise
        # Once on each platform that is configured, at the first id that they have there.
        first = {
            (key, id.partition(":")[0]): id
            for key in sorted(keys)
            for id in reversed(self.ids(key))
        }
        found = [
            Conversation(*id.split(":", 1))
            for (_, way), id in first.items()
            if getattr(self._settings, way, None)
        ]
        if not found and name == self.operator().id:
            return [Conversation(WEB, self.key(name))]
        if not found:
            raise WorkflowError(t("access.unreachable", name=name))
        return found

    def ids(self, key: str) -> list[str]:
        known = self._settings.people.get(key)
        return known.ids(key) if known else [key]

    def at(self, person: Person, way: str) -> Person:
        """The same person under their id on this platform, if they have one, to be mentioned."""
        there = (id for id in self.ids(self.key(person.id)) if id.startswith(f"{way}:"))
        return Person(next(there, person.id), person.name)

    def channel_repo(self, conversation: Conversation) -> str | None:
        here = (conversation.kind, conversation.id)
        for channel in self._settings.channels.values():
            if isinstance(channel, ChatChannel) and (channel.kind, channel.id) == here:
                return channel.repo
        return None
