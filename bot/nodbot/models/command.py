"""A program as a model: the prompt on its standard input, and the reply on its standard output."""

import re
import shutil
import threading
from pathlib import Path
from tempfile import TemporaryDirectory

from nodbot import programs
from nodbot.durations import spell
from nodbot.errors import Overflow, ServiceError, TooSlow
from nodbot.i18n import labelled, one_line, t
from nodbot.masking import Masker
from nodbot.models.agents import AGENTS
from nodbot.models.backend import GREETING, Reply, Turn, time_left
from nodbot.models.refusals import NO_CREDIT, OVERFLOW
from nodbot.models.strict import Schema
from nodbot.network import Network
from nodbot.settings.models import ModelSettings

AT_ONCE = 4  # an agent takes some hundreds of megabytes
_places = threading.BoundedSemaphore(AT_ONCE)

# Where a login is kept: in a folder, or in the user's keychain.
_FOR_A_LOGIN = (
    *("USER", "LOGNAME", "USERNAME", "DBUS_SESSION_BUS_ADDRESS", "XDG_RUNTIME_DIR"),
    *("XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"),
)
_LOGIN = (
    r"not (logged|signed) in|/login|\b(log|sign) ?in (again|first)|authentication|unauthori[sz]ed"
    r"|(invalid|incorrect|missing) api key|api key is invalid|token (has )?expired"
)
_LIMIT = rf"(usage|rate|session|weekly).limit|hit your limit|limit reached|too many req|{NO_CREDIT}"
_FLAG = r"(unknown|unrecognized|unexpected) (option|argument|flag)"
_COLOURS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class Command:
    def __init__(
        self, name: str, settings: ModelSettings, network: Network, masker: Masker
    ) -> None:
        self._table, self._settings = f"[models.{name}]", settings
        self._network, self._masker = network, masker
        self._agent = AGENTS.get(settings.kind)

    def complete(self, turns: list[Turn], schema: Schema | None) -> Reply:
        """The schema is in the prompt already, and so stays off the command line."""
        command = self._command()
        ended = self._run(command, _as_one_text(turns))
        reply = self._agent.read(ended.out) if self._agent else Reply(ended.out)
        if reply and reply.text.strip() and not (ended.status or reply.problem):
            return reply
        printed = reply.text if reply else ended.out
        said = (reply and reply.problem) or ended.err.strip() or printed
        error = self._explain(Path(command[0]).name, ended.status, reply, self._last_words(said))
        if reply and reply.usage:
            return Reply("", reply.usage, str(error), isinstance(error, Overflow))
        raise error

    def check(self) -> str:
        if problem := self.complete(GREETING, None).problem:
            raise ServiceError(problem)
        return t("model.program_answers", program=shutil.which(self._command()[0]))

    def _command(self) -> list[str]:
        command, agent, model = self._settings.command, self._agent, self._settings.model
        if agent:
            command = command or [next(filter(shutil.which, agent.programs), agent.programs[0])]
            command = [*command, *agent.flags, *(["--model", model] if model else []), *agent.last]
        if not shutil.which(command[0]):
            if Path(command[0]).is_absolute() and Path(command[0]).is_file():
                raise ServiceError(t("model.not_a_program", program=command[0], table=self._table))
            raise ServiceError(t("model.no_program", program=command[0], table=self._table))
        return command

    def _run(self, command: list[str], prompt: str) -> programs.Ended:
        agent, key, name = self._agent, self._settings.secret, Path(command[0]).name
        env = programs.inherited(
            [*_FOR_A_LOGIN, *([agent.folder_variable] if agent else [])], self._masker
        )
        # A script may import its neighbours. Python on Windows would not read UTF-8 by itself.
        env |= {"PYTHONSAFEPATH": "", "PYTHONUTF8": "1"}
        if agent:
            env |= {**agent.variables, **({agent.key_variable(key): key} if key else {})}
        with _places, TemporaryDirectory(prefix="nodbot-", ignore_cleanup_errors=True) as place:
            (empty := Path(place, "work")).mkdir()
            env |= self._network.variables(Path(place))
            limit = time_left(self._settings.timeout)
            try:
                return programs.run(command, empty, self._masker, limit, input=prompt, env=env)
            except TooSlow:
                raise TooSlow(
                    t("model.slow", model=name, limit=spell(limit), table=self._table)
                ) from None
            except ServiceError as error:
                raise ServiceError(labelled(f"{self._table} command", error)) from None

    def _last_words(self, said: str) -> str:
        """Programs end with the cause, and may begin with the prompt. Masked first, then cut."""
        lines = self._masker.text(_COLOURS.sub("", said)).strip().splitlines()
        words = one_line(" ".join([line for line in lines if line.strip()][-5:])[-4000:])
        return words if len(words) <= 400 else f"{words[:200]}…{words[-200:]}"

    def _explain(self, program: str, status: int, reply: Reply | None, words: str) -> ServiceError:
        def says(pattern: str) -> bool:
            return re.search(pattern, words, re.I) is not None

        ending = t("model.exit_status", status=status)
        said = labelled(ending, words.rstrip(".")) if words else ending
        names = {"program": program, "table": self._table, "reply": said}
        if says(OVERFLOW):
            context = self._settings.context
            return Overflow(t("model.overflow", model=program, context=context, **names))
        if says(_LIMIT):
            return ServiceError(t("model.usage_limit", **names))
        if says(_LOGIN) and self._settings.secret:  # its words may quote part of the key
            return ServiceError(t("model.program_key", **names))
        if says(_LOGIN) and self._agent:
            return ServiceError(t("model.agent_login", login=self._agent.login, **names))
        if says(_LOGIN):
            return ServiceError(t("model.program_login", **names))
        if self._agent and (says(_FLAG) or not (status or reply)):
            return ServiceError(t("model.other_version", **names))
        if status or (reply and reply.problem):
            return ServiceError(t("model.program_failed", **names))
        return ServiceError(t("model.no_output", **names))


def _as_one_text(turns: list[Turn]) -> str:
    parts = (
        f"<your-reply>\n{text}\n</your-reply>" if role == "assistant" else text
        for role, text in turns
    )
    return "\n\n".join(parts) + "\n"
