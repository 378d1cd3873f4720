"""`kubectl shunter`: the same commands, with kubectl's own flags anywhere on the line."""

import sys
from argparse import ArgumentParser

from shunter.cli import run
from shunter.cli.commands import USER_ERROR, tell
from shunter.errors import InvalidInputError
from shunter.kube.live.access import Access
from shunter.model.validation import written_duration

_VALUED = """
    kubeconfig context cluster user token certificate-authority client-certificate client-key tls-server-name
"""
_WITH_NAMESPACE = ("explain", "forecast", "plan")
_WITH_OWN_CLUSTER = ("init-cluster", "simulate")
_WITH_OWN_OUTPUT = ("dump", *_WITH_OWN_CLUSTER)


def main() -> None:
    try:
        access, words = split(sys.argv[1:])
    except InvalidInputError as error:
        tell("error", error)
        sys.exit(USER_ERROR)
    run(words, "kubectl shunter", access)


def split(arguments: list[str]) -> tuple[Access, list[str]]:
    """kubectl's flags, and the command's own words."""
    spelt = [word.removesuffix("=true") if word.startswith("--insecure-skip") else word for word in arguments]
    command = next(iter(_parser(None).parse_known_args(spelt)[1]), "")
    parsed, words = _parser(command).parse_known_args(spelt)
    flags = {name: value for name, value in vars(parsed).items() if value}
    flags.pop("all_namespaces", None)  # All are read in any case.
    if flags.pop("output", None):
        words.append("--json")
    if (namespace := flags.pop("namespace", None)) and words and words[0] in _WITH_NAMESPACE:
        words[1:1] = [f"--namespace={namespace}"]
    elif namespace:
        tell("note", "all namespaces are read, since they share their quota")
    if timeout := flags.get("request_timeout"):
        try:
            flags["request_timeout"] = written_duration(int(timeout) if timeout.isdecimal() else timeout)
        except InvalidInputError as error:
            raise InvalidInputError(f"--request-timeout: {error}") from None
    return Access(**flags), words


def _parser(command: str | None) -> ArgumentParser:
    """Leaves a command the flags that it has a meaning of its own for. Without one, it serves to find the command."""
    parser = ArgumentParser("kubectl shunter", add_help=False, allow_abbrev=False)
    for name in _VALUED.split():
        if name != "cluster" or command not in _WITH_OWN_CLUSTER:
            parser.add_argument(f"--{name}")
    parser.add_argument("--server", "-s")
    parser.add_argument("--insecure-skip-tls-verify", action="store_true")
    parser.add_argument("--as", dest="as_user")
    parser.add_argument("--as-group", dest="as_groups", action="append")
    parser.add_argument("--request-timeout")
    parser.add_argument("--namespace", "-n")
    parser.add_argument("--all-namespaces", "-A", action="store_true")
    if command not in _WITH_OWN_OUTPUT:
        parser.add_argument("--output", "-o", choices=["json"] if command else None)
    return parser
