"""Writes docs/api.md from the docstrings and docs/commands.md from the command line. `make docs` runs it."""

import ast
import inspect
import re
from collections import defaultdict
from functools import cache
from importlib import import_module
from pathlib import Path

import typer.main

from shunter.cli import app

DOCS = Path(__file__).resolve().parents[1] / "docs"
NOTE = "<!-- `make docs` writes this page. Edit the docstrings and help texts, or tests/doc_references.py. -->"
MODULES = ("shunter", "shunter.sim", "shunter.hosts.ray", "shunter.hosts.dask", "shunter.hosts.prometheus")
OPAQUE = ("Trace", "Result")  # They have fields for the simulator's own use; docs/simulate.md lists the public ones.

# A title, the page that teaches it, and the modules that define its names. The longest match wins.
TOPICS = [
    ("Scheduling", "admission.md", "scheduler"),
    ("Results", "concepts.md", "results _kernels.state"),
    ("Errors", None, "errors"),
    ("Objects", "model.md", "model kube.manifests"),
    ("Running jobs", "runner.md", "hosts"),
    ("Surviving a restart", "embedding.md", "durable"),
    ("Sharing Dask", "dask.md", "hosts.dask hosts._dask"),
    ("Metrics", "metrics.md", "hosts.prometheus"),
    ("Placing pods", "topology.md", "placement moves"),
    ("Backoff queue", "queue.md", "queue _kernels.backoff"),
    ("Several clusters", "dispatch.md", "dispatch federation"),
    ("Recording", "replay.md", "kube"),
    ("Simulation", "simulate.md", "sim"),
]

API_PREFACE = """\
Look up any public class or function here; [Concepts](concepts.md) explains the words. Names are imported from
`shunter` unless a module is given, and everything else is private. `shunter.__version__` is the release.

- Times are seconds from any epoch that the caller keeps to, or `datetime`s. A `now` that is earlier than the last
  counts as the last. Lengths of time are seconds or `timedelta`s.
- A call that raises has changed nothing, and asking never changes a decision. The same calls give the same decisions on
  every machine.
- A `Scheduler` serves one thread. A call made during another, from a second thread or a finaliser, raises `StateError`.
  Use a lock, or the [`Runner`](runner.md). `key in scheduler` and `len(scheduler)` ask about its workloads.
- `submit` of a known key keeps the workload's creation time, uid and status. A running one keeps its queue and
  requests, and its counts may only fall.
- A `Scheduler`, `Decisions`, `Admission` and `Eviction` can be pickled and copied, and have `to_dict()` for JSON. Its
  other results are msgspec Structs. [results.py](../src/shunter/results.py) explains their codes and kinds."""

COMMANDS_PREFACE = """\
Look up any command and option here, or with `shunter COMMAND --help`. `shunter --version` prints the release, and
[`kubectl shunter`](live.md) runs the same commands on a live cluster. An option whose value ends in `...` takes every
word up to the next option. A mistake in the input gets a message and exit status 2."""


@cache
def source_of(module):
    """A module's lines and its definitions by name. A compiled module is read from its stub."""
    path = Path(import_module(module).__file__)
    text = (path if path.suffix == ".py" else path.with_name(f"{module.rpartition('.')[2]}.pyi")).read_text()
    return text.splitlines(), {node.name: node for node in ast.parse(text).body if hasattr(node, "name")}


def prose(docstring):
    """A docstring as Markdown, where examples and indented paragraphs keep their layout."""
    paragraphs = inspect.cleandoc(docstring or "").split("\n\n")
    return "\n\n".join(f"```text\n{each}\n```" if re.search(r"^(>>>| )", each, re.M) else each for each in paragraphs)


def signature(function, name):
    if any(ast.unparse(decorator) in ("property", "cached_property") for decorator in function.decorator_list):
        return f"{name}: {ast.unparse(function.returns)}"
    arguments = re.sub(r"^(self|cls)(, /)?(, |$)", "", ast.unparse(function.args)).replace("=", " = ")
    returns = ast.unparse(function.returns).strip("'")
    return f"{name}({arguments})" + ("" if returns == "None" else f" -> {returns}")


def members_of(kind, public):
    """Each field and method, as its node, its owner and its module's lines, but for those of a public base class."""
    members = {}
    documented = {base for parent in kind.__mro__[1:] if parent in public for base in parent.__mro__}
    for owner in kind.__mro__:
        if owner not in documented and owner.__module__.startswith("shunter"):
            lines, definitions = source_of(owner.__module__)
            for statement in definitions[owner.__name__].body:
                for node in statement.body if isinstance(statement, ast.If) else [statement]:
                    if isinstance(node, ast.FunctionDef | ast.AnnAssign):
                        name = getattr(node, "name", None) or node.target.id
                        if not name.startswith("_") or name == "__init__":
                            members.setdefault(name, (node, owner, lines))
    return members


def field(node, lines):
    """A field as it is declared, with its comment and without its validator."""
    kind = node.annotation
    if isinstance(kind, ast.Subscript) and ast.unparse(kind.value) == "Annotated":
        kind = kind.slice.elts[0]
    default = f" = {ast.unparse(node.value)}" if node.value else ""
    return f"{node.target.id}: {ast.unparse(kind)}{default}{lines[node.end_lineno - 1][node.end_col_offset :]}"


def describe_class(kind, public):
    bases = [base for base in kind.__bases__ if base in public or issubclass(base, Exception)]
    yield prose(kind.__doc__)
    if bases:
        yield "A kind of " + " and ".join(f"`{base.__name__}`" for base in bases) + "."
    members = {} if kind.__name__ in OPAQUE else members_of(kind, public)
    if fields := [field(node, lines) for node, _, lines in members.values() if isinstance(node, ast.AnnAssign)]:
        yield "```python3\n" + "\n".join(fields) + "\n```"
    methods = []
    for name, (node, owner, _) in members.items():
        if isinstance(node, ast.FunctionDef):
            is_constructor = name == "__init__"
            text = ast.get_docstring(node) or ("" if is_constructor else getattr(owner, name).__doc__ or "")
            if not text and not is_constructor and any(hasattr(base, name) for base in bases):
                continue
            heading = signature(node, kind.__name__ if is_constructor else name)
            methods.append(f"- `{heading}`" + (f"<br>\n  {' '.join(text.split())}" if text else ""))
    yield "\n".join(methods)


def topic_of(thing):
    home = thing.__module__.removeprefix("shunter.")
    titles = {start: title for title, _, homes in TOPICS for start in homes.split()}
    return titles[max(filter(home.startswith, titles), key=len)]


def api_reference():
    public, by_topic = {}, defaultdict(list)
    for module in map(import_module, MODULES):
        for name in module.__all__:
            public.setdefault(getattr(module, name), f"{module.__name__}.{name}".removeprefix("shunter."))
    for thing in public:
        by_topic[topic_of(thing)].append(thing)
    yield from ("# API reference", NOTE, API_PREFACE)
    index = ["| Topic | Names |", "|---|---|"]
    for title, _, _ in TOPICS:
        names = ", ".join(f"`{thing.__name__}`" for thing in by_topic[title])
        index.append(f"| [{title}](#{title.lower().replace(' ', '-')}) | {names} |")
    yield "\n".join(index)
    for title, page, _ in TOPICS:
        yield f"## {title}"
        if page:
            yield f"See also [{(DOCS / page).read_text().splitlines()[0].removeprefix('# ')}]({page})."
        for thing in by_topic[title]:
            yield f"### `{'shunter.' * ('.' in public[thing])}{public[thing]}`"
            if inspect.isclass(thing):
                yield from describe_class(thing, public)
            else:
                yield f"`{signature(source_of(thing.__module__)[1][thing.__name__], thing.__name__)}`"
                yield prose(thing.__doc__)


def option_row(parameter):
    if parameter.param_type_name == "argument":
        spelling = parameter.metavar or parameter.name.upper()
    else:
        value = "" if parameter.is_flag else parameter.metavar or parameter.name.upper()
        spelling = f"{', '.join([*parameter.opts, *parameter.secondary_opts])} {value}".strip()
    has_default = type(parameter.default) in (int, float, str) and parameter.default != ""
    meaning = (parameter.help or "") + (f" Default: {parameter.default}." if has_default else "")
    meaning = re.sub(r"[*<]", r"\\\g<0>", meaning)
    return f"| `{spelling.replace('|', '/')}` | {meaning.replace('|', '/')} |"


def command_reference():
    yield from ("# Command reference", NOTE, COMMANDS_PREFACE)
    for name, command in typer.main.get_command(app).commands.items():
        yield f"## shunter {name}"
        yield prose(command.help)
        rows = [option_row(parameter) for parameter in command.params if not parameter.hidden]
        yield "\n".join(["| Argument or option | Meaning |", "|---|---|", *rows])


REFERENCES = {"api.md": api_reference, "commands.md": command_reference}


def text_of(page):
    return "\n\n".join(filter(None, REFERENCES[page]())) + "\n"


if __name__ == "__main__":
    for page in REFERENCES:
        (DOCS / page).write_text(text_of(page))
