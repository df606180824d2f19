"""The command line's words. Each imports what it needs when it runs, so that all start quickly."""

import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from nodbot.errors import UsageError
from nodbot.i18n import t
from nodbot_handlers.cli import wording
from nodbot_handlers.cli.output import FAILED, Options
from nodbot_handlers.words import ALIASES, keyword, unglued

if TYPE_CHECKING:
    from nodbot_handlers.cli.terminal import Terminal

cli = typer.Typer(
    name="nodbot",
    cls=wording.Group,
    help=t("cli.about"),
    epilog=t("cli.epilog"),
    add_completion=False,
    pretty_exceptions_enable=False,  # they would print local variables, secrets among them
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
command = partial(cli.command, cls=wording.Command)
_argument = partial(typer.Argument, hidden=True)  # the usage line says all there is to say
_VERBATIM = {"ignore_unknown_options": True, "allow_interspersed_args": False}
RunId = Annotated[str, _argument(metavar="RUN")]
QuestionId = Annotated[str, _argument(metavar="QUESTION")]
CommentWords = Annotated[list[str] | None, _argument(metavar="[COMMENT]")]
Comment = Annotated[str, typer.Option(metavar="TEXT", help=t("cli.comment"))]


def dispatch(options: Options, words: list[str]) -> None:
    words = [*unglued(words[0]), *words[1:]] if words else ["--help"]
    name, *rest = [ALIASES.get(keyword(word), keyword(word)) for word in words[:2]]
    if name == "help" and rest and rest[0] in _names():
        words = [rest[0], "--help"]
    elif name in _names():
        words[0] = name
    elif not words[0].startswith("-"):
        words.insert(0, "run")  # `nodbot review` is `nodbot run review`
    options.reserve_stdout()
    try:
        sys.exit(cli(words, prog_name="nodbot", obj=options, standalone_mode=False))
    except wording.WrongUsage as error:
        raise wording.usage_error(error) from None
    except typer.Abort:
        sys.exit(FAILED)


def _names() -> list[str]:
    return [c.name or c.callback.__name__ for c in cli.registered_commands if c.callback]


def _terminal(ctx: typer.Context) -> "Terminal":
    from nodbot_handlers.cli.terminal import Terminal

    return Terminal(ctx.obj, _names())


def _exit(code: int) -> NoReturn:
    raise typer.Exit(code)


@cli.callback(invoke_without_command=True)
def _root(
    version: Annotated[bool, typer.Option("--version", help=t("cli.version"))] = False,
) -> None:
    if version:
        from importlib.metadata import version as installed

        print(f"nodbot {installed('nodbot')}")
        _exit(0)


@command(help=t("cli.demo"))
def demo(ctx: typer.Context) -> None:
    from nodbot_handlers.cli import demo

    _exit(demo.run(_terminal(ctx)))


@command(help=t("cli.init"))
def init(
    ctx: typer.Context,
    slack_manifest: Annotated[
        bool, typer.Option("--slack-manifest", help=t("cli.slack_manifest"))
    ] = False,
    language: Annotated[str | None, typer.Option(metavar="en|zh", help=t("cli.language"))] = None,
) -> None:
    from nodbot_handlers.cli import init

    _exit(init.print_manifest(ctx.obj) if slack_manifest else init.run(ctx.obj, language))


@command(help=t("cli.doctor"))
def doctor(ctx: typer.Context) -> None:
    from nodbot_handlers.cli import doctor

    _exit(doctor.run(ctx.obj))


@command(help=t("cli.check"))
def check(
    ctx: typer.Context, files: Annotated[list[str] | None, _argument(metavar="[FILE]")] = None
) -> None:
    from nodbot_handlers.cli import check

    _exit(check.run(ctx.obj, files or []))


@command(help=t("cli.chat"))
def chat(ctx: typer.Context) -> None:
    from nodbot_handlers.cli import chat

    _exit(chat.run(_terminal(ctx)))


@command(help=t("cli.serve"))
def serve(ctx: typer.Context) -> None:
    from nodbot_handlers.serve import serve

    _exit(serve(ctx.obj.config))


@command(help=t("cli.worker"))
def worker(
    ctx: typer.Context,
    queue: Annotated[list[str] | None, typer.Option(metavar="NAME", help=t("cli.queue"))] = None,
) -> None:
    from nodbot_handlers.worker import work

    _exit(work(ctx.obj.config, queue or []))


@command(help=t("cli.migrate"))
def migrate(ctx: typer.Context) -> None:
    from nodbot_handlers.cli import migrate

    _exit(migrate.run(ctx.obj))


@command(help=t("cli.mcp"))
def mcp(ctx: typer.Context) -> None:
    from nodbot_handlers.mcp import stdio

    _exit(stdio.run(ctx.obj))


@command(help=t("cli.run"), context_settings=_VERBATIM)
def run(
    ctx: typer.Context, words: Annotated[list[str], _argument(metavar="WORKFLOW [ARGS]")]
) -> None:
    _exit(_terminal(ctx).command("run", words))


@command(help=t("cli.answer"), context_settings={"ignore_unknown_options": True})
def answer(
    ctx: typer.Context,
    question: QuestionId,
    value: Annotated[list[str], _argument(metavar="VALUE")],
    comment: Comment = "",
) -> None:
    _exit(_terminal(ctx).answer(question, " ".join(value), comment))


@command(help=t("cli.approve"))
def approve(
    ctx: typer.Context, question: QuestionId, words: CommentWords = None, comment: Comment = ""
) -> None:
    _exit(_terminal(ctx).answer(question, True, comment or " ".join(words or ())))


@command(help=t("cli.reject"))
def reject(
    ctx: typer.Context, question: QuestionId, words: CommentWords = None, comment: Comment = ""
) -> None:
    _exit(_terminal(ctx).answer(question, False, comment or " ".join(words or ())))


@command(help=t("cli.runs"))
def runs(
    ctx: typer.Context,
    words: Annotated[list[str] | None, _argument(metavar="[STATUS] [WORKFLOW]")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", help=t("cli.limit"))] = None,
) -> None:
    if limit is not None and limit < 1:
        raise UsageError(t("usage.limit"))
    if ctx.obj.json and not words:
        from nodbot_handlers.cli import listing

        _exit(listing.every_run(ctx.obj, limit))
    _exit(_terminal(ctx).list_runs(words or [], limit))


@command(help=t("cli.show"))
def show(
    ctx: typer.Context,
    run: RunId,
    yaml: Annotated[bool, typer.Option("--yaml", help=t("cli.cli_yaml"))] = False,
) -> None:
    _exit(_terminal(ctx).show_record(run) if yaml else _terminal(ctx).show(run))


@command(help=t("cli.resume"))
def resume(ctx: typer.Context, run: RunId) -> None:
    _exit(_terminal(ctx).command("resume", [run]))


@command(help=t("cli.retry"))
def retry(ctx: typer.Context, run: RunId) -> None:
    _exit(_terminal(ctx).command("retry", [run]))


@command(help=t("cli.cancel"))
def cancel(ctx: typer.Context, run: RunId) -> None:
    _exit(_terminal(ctx).cancel(run))


@command(help=t("cli.schedules"))
def schedules(
    ctx: typer.Context,
    words: Annotated[list[str] | None, _argument(metavar="[pause|resume|fire NAME]")] = None,
    after: Annotated[str | None, typer.Option(metavar="TIME", help=t("cli.after"))] = None,
    count: Annotated[int | None, typer.Option(metavar="N", help=t("cli.count"))] = None,
) -> None:
    from nodbot_handlers.cli import schedules

    _exit(schedules.run(_terminal(ctx), words or [], after, count))


@command(help=t("cli.prompts"))
def prompts(
    ctx: typer.Context,
    words: Annotated[list[str] | None, _argument(metavar="[show NAME|copy NAME|check]")] = None,
    every: Annotated[bool, typer.Option("--all", help=t("cli.all_prompts"))] = False,
) -> None:
    from nodbot_handlers.cli import prompts

    _exit(prompts.run(ctx.obj, words or [], every))


@command("eval", help=t("cli.eval"))
def eval_(
    ctx: typer.Context,
    folder: Annotated[str | None, _argument(metavar="[DIR]")] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help=t("cli.eval_model"))
    ] = None,
    prompts: Annotated[
        list[str] | None, typer.Option(metavar="DIR", help=t("cli.eval_prompts"))
    ] = None,
    details: Annotated[bool, typer.Option("--details", help=t("cli.eval_details"))] = False,
) -> None:
    from nodbot_handlers.cli import evaluation

    cases = None if folder is None else Path(folder).expanduser()
    folders = [Path(one).expanduser() for one in prompts or ()]
    _exit(evaluation.run(ctx.obj, cases, model or (), folders, details))


@command(help=t("cli.whoami"))
def whoami(ctx: typer.Context) -> None:
    _exit(_terminal(ctx).command("whoami", []))


@command(help=t("cli.login"))
def login(ctx: typer.Context) -> None:
    _exit(_terminal(ctx).command("login", []))


@command("help", help=t("cli.help"))
def help_(
    ctx: typer.Context, workflow: Annotated[str | None, _argument(metavar="[NAME]")] = None
) -> None:
    _exit(_terminal(ctx).command("help", [workflow] if workflow else []))
