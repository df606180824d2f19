"""Loads workflows from folders, by path. Built-in ones are loaded just as a user's are.

Each load of a folder is a package with a fresh name. So an edited file takes effect at once, a
run that is being driven keeps the code that it has, and a file called `json.py` shadows nothing.
A YAML file that has the keys of a contract's template is a command too.
"""

import builtins
import importlib
import itertools
import os
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from nodbot import bundled
from nodbot.definition import AnyWorkflow, Workflow, command_name
from nodbot.errors import NodbotError, UsageError, WorkflowError
from nodbot.i18n import suggestion, t
from nodbot.replay.history import History
from nodbot.settings import Settings
from nodbot.textfiles import decode, read_at_most
from nodbot.tools.contracts import commands

_PREFIX = "nodbot_workflows_"
_DEEPEST = 3
LARGEST = 2**20
_DEFINES = re.compile(r"^\s*(?:@|\w+\s*=\s*)(?:\w+\.)?workflow\b|\bworkflow\s+as\b", re.M)
_generation = itertools.count()
_roots: dict[str, Path] = {}

Stamp = tuple[tuple[str, int, int, int], ...]


@dataclass(frozen=True)
class Problem:
    """A file that could not be loaded. `names` are the workflows that it may hold."""

    text: str
    names: frozenset[str] = frozenset()


@dataclass
class Library:
    workflows: dict[str, AnyWorkflow] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)

    def get(self, name: str) -> AnyWorkflow | None:
        return self.workflows.get(name)

    def commands(self) -> list[AnyWorkflow]:
        return [w for _, w in sorted(self.workflows.items()) if not w.hidden]

    def for_command(self, word: str, also: Sequence[str] = ()) -> AnyWorkflow:
        """The workflow that a person means. `also` are other words to suggest for a typo."""
        name = command_name(word)
        if (found := self.get(name)) and not found.hidden:
            return found
        if problem := self.problem(name):
            raise UsageError(problem)
        hint = suggestion(name, [*(w.name for w in self.commands()), *also])
        raise UsageError(t("usage.unknown_command", name=word[:60], hint=hint))

    def for_history(self, history: History) -> AnyWorkflow:
        """A run that a contract's template started has kept it, and needs no file."""
        if commands.KEPT in history.start["args"]:
            return commands.keeper(history.workflow)
        return self.for_run(history.workflow)

    def for_run(self, name: str) -> AnyWorkflow:
        name = command_name(name)
        if found := self.get(name):
            return found
        raise WorkflowError(self.problem(name) or t("workflow.missing", name=name))

    def problem(self, name: str) -> str | None:
        return next((p.text for p in self.problems if name in p.names), None)

    def over(self, lower: "Library") -> "Library":
        """A name here hides the same name there, even while its file is broken."""
        broken = {name for problem in self.problems for name in problem.names}
        kept = {name: w for name, w in lower.workflows.items() if name not in broken}
        return Library(kept | self.workflows, self.problems + lower.problems)


def stamp(folders: Sequence[Path]) -> Stamp:
    """Differs once any Python or YAML file in these folders has changed."""
    return stamp_files([path for folder in folders for path in _sources(folder)])


def stamp_files(paths: Sequence[Path]) -> Stamp:
    found = []
    for path in paths:
        try:
            status = path.stat()
        except OSError:
            continue
        found.append((str(path), status.st_mtime_ns, status.st_ctime_ns, status.st_size))
    return tuple(found)


def load(folders: Sequence[Path], settings: Settings | None = None) -> Library:
    """A file that is broken becomes a `Problem`, and stops no other.

    The settings say which commands and functions a template may call, and which change things.
    """
    library = Library()
    places: dict[str, tuple[Path, AnyWorkflow]] = {}
    for folder in dict.fromkeys(folders):
        if not folder.is_dir():
            library.problems.append(Problem(t("workflow.no_folder", path=folder)))
            continue
        package = f"{_PREFIX}{next(_generation)}"
        _roots[package] = folder
        if folder == bundled.WORKFLOWS:  # these are read when they are first used
            shipped = map(commands.Command, sorted(bundled.CONTRACTS.glob("*.yaml")))
            library.workflows |= {command.name: command for command in shipped}
        for path in _sources(folder):
            if path.suffix == ".py":
                found = _load_file(package, folder, path, library.problems)
            else:
                found = _load_template(path, settings, library.problems)
            for workflow in found:
                first, known = places.setdefault(workflow.name, (path, workflow))
                if known is workflow:
                    library.workflows[workflow.name] = workflow
                    continue
                # Neither is used: which one a waiting run belongs to cannot be known.
                library.workflows.pop(workflow.name, None)
                library.problems.append(
                    Problem(
                        t("workflow.twice", one=first, other=path, name=workflow.name),
                        frozenset([workflow.name]),
                    )
                )
    library.problems = _merged(library.problems)
    return library


def load_module(folders: Sequence[Path], name: str) -> ModuleType | None:
    """A fresh load of one file, such as "team.orders", from the first folder that has it."""
    for folder in folders:
        if (path := folder.joinpath(*name.split(".")).with_suffix(".py")).is_file():
            package = f"{_PREFIX}{next(_generation)}"
            _roots[package] = folder
            try:
                return importlib.import_module(f"{package}.{name}")
            except (Exception, SystemExit) as error:
                raise WorkflowError(_explain(error, folder, path)) from None
    return None


def _merged(problems: list[Problem]) -> list[Problem]:
    """One broken helper breaks every file that imports it, and is reported once."""
    names: dict[str, frozenset[str]] = {}
    for problem in problems:
        names[problem.text] = names.get(problem.text, frozenset()) | problem.names
    return [Problem(*problem) for problem in names.items()]


def _sources(folder: Path, depth: int = 0) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return
    if depth and any(entry.name == "pyvenv.cfg" for entry in entries):
        return
    for entry in entries:
        if entry.name.startswith((".", "test_")) or entry.name in (
            "__pycache__",
            "tests",
            "conftest.py",
        ):
            continue
        if entry.name.endswith(".py") or entry.name.lower().endswith((".yaml", ".yml")):
            if entry.is_file() or not Path(entry.path).exists():  # a pipe would never end
                yield Path(entry.path)
        elif depth < _DEEPEST and entry.is_dir():
            yield from _sources(Path(entry.path), depth + 1)


def _load_file(
    package: str, folder: Path, path: Path, problems: list[Problem]
) -> list[AnyWorkflow]:
    source = ""
    try:
        source = _source(path)
        if not _DEFINES.search(source):
            return []  # a helper or a script: it runs only if a workflow imports it
        parts = [part.replace(".", "·") for part in path.relative_to(folder).with_suffix("").parts]
        module = importlib.import_module(
            ".".join([package, *(p for p in parts if p != "__init__")])
        )
        found = [
            w
            for w in vars(module).values()
            if isinstance(w, Workflow) and w.fn.__module__ == module.__name__
        ]
        for workflow in found:
            workflow.parameters  # noqa: B018  (a bad annotation is reported now, not at the first run)
        return found
    except (Exception, SystemExit) as error:
        names = re.findall(
            r"workflow\b[^\n]*\n(?:\s*@[^\n]*\n)*\s*(?:async\s+)?def\s+(\w+)", source
        )
        problems.append(
            Problem(
                _explain(error, folder, path), frozenset(map(command_name, names or [path.stem]))
            )
        )
        return []


def _source(path: Path) -> str:
    if (raw := read_at_most(path, LARGEST)) is None:
        raise WorkflowError(t("limits.large_file", path=path, limit=LARGEST >> 20))
    return decode(raw)


def _load_template(
    path: Path, settings: Settings | None, problems: list[Problem]
) -> list[AnyWorkflow]:
    if not commands.is_template(path):
        return []
    try:
        command = commands.Command(path, settings)
        command.parameters  # noqa: B018  (it is read now, so an edit cannot come half way)
    except Exception as error:  # looking for its functions can raise anything
        text = str(error) if isinstance(error, NodbotError) else _explain(error, path.parent, path)
        problems.append(Problem(text, frozenset([command_name(path.stem)])))
        return []
    return [command]


def _explain(error: BaseException, folder: Path, path: Path) -> str:
    if isinstance(error, WorkflowError):
        return str(error)
    frames = [
        (f.filename, f.lineno)
        for f in traceback.extract_tb(error.__traceback__)
        if f.filename.startswith(str(folder))
    ]
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        frames.append((error.filename or str(path), error.lineno or 1))
        cause = f"SyntaxError: {error.msg}"
    elif (
        isinstance(error, ModuleNotFoundError)
        and error.name
        and not error.name.startswith((_PREFIX, "nodbot."))
    ):
        python = f'"{sys.executable}"' if " " in sys.executable else sys.executable
        name = error.name.partition(".")[0]
        cause = t(
            "workflow.no_module",
            name=error.name,
            python=python,
            package=_DISTRIBUTIONS.get(name, name),
        )
    file, line = frames[-1] if frames else (str(path), 1)
    return t("workflow.broken", file=file, line=line, cause=re.sub(rf"{_PREFIX}\d+\.?", "", cause))


# Common modules whose package on PyPI has another name.
_DISTRIBUTIONS = {
    "yaml": "PyYAML",
    "PIL": "Pillow",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python",
    "dateutil": "python-dateutil",
    "git": "GitPython",
    "github": "PyGithub",
    "gitlab": "python-gitlab",
    "jenkins": "python-jenkins",
    "sklearn": "scikit-learn",
}


class _Finder(MetaPathFinder, Loader):
    """Compiles from source each time: cached bytecode misses an edit within the same second."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        package, *parts = name.split(".")
        if package not in _roots:
            return None
        base = _roots[package].joinpath(*(part.replace("·", ".") for part in parts))
        file = base.with_name(base.name + ".py")
        if parts and file.is_file():
            return ModuleSpec(name, self, origin=str(file))
        if base.is_dir():
            return ModuleSpec(name, self, origin=str(base / "__init__.py"), is_package=True)
        return None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None and module.__spec__.origin is not None
        path = Path(module.__spec__.origin)
        if path.is_file():
            module.__file__ = str(path)
            vars(module)["__builtins__"] = {**vars(builtins), "__import__": _import}
            vars(module)["__source__"] = source = _source(path)
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))


def _import(
    name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
) -> ModuleType:
    """In a workflow's file, `import helpers` finds the neighbour, as it would in a script."""
    top = name.partition(".")[0]
    package = (globals or {}).get("__package__") or ""
    if (
        not level
        and top not in sys.stdlib_module_names
        and top != "nodbot"
        and package.startswith(_PREFIX)
    ):
        for home in dict.fromkeys([package, package.partition(".")[0]]):
            spec = _finder.find_spec(f"{home}.{top}", None)
            if spec and spec.name != globals["__name__"] and _has_code(spec):
                module = builtins.__import__(
                    f"{home}.{name}", globals, locals, fromlist or ["__name__"]
                )
                return module if fromlist else sys.modules[spec.name]
    return builtins.__import__(name, globals, locals, fromlist, level)


def _has_code(spec: ModuleSpec) -> bool:
    """A folder of data called `yaml` or `docker` must not hide the library."""
    return any(Path(spec.origin or "").parent.glob("*.py"))


_finder = _Finder()
sys.meta_path.insert(0, _finder)
