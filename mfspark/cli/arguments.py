"""Flags and TOML files, both derived from the declared settings. A flag wins over the file."""

import argparse
import dataclasses
import tomllib
from collections.abc import Sequence
from typing import Any

from mfspark import __version__
from mfspark.checked import Settings, describe, kinds_of, refuse_unknown
from mfspark.cli.options import COMMANDS, Fitting
from mfspark.errors import SettingError
from mfspark.settings import ALGORITHMS


def parse(arguments: Sequence[str]) -> tuple[str, dict[str, Any]]:
    """The command, and the checked values that were given for it."""
    namespace, unknown = _parser().parse_known_args(arguments)
    values = vars(namespace)
    command, groups = values["command"], COMMANDS[values.pop("command")][1]
    fields = _fields(groups)
    refuse_unknown(unknown, [_flag(name) for name in fields])
    if "conf" in values:
        path = values.pop("conf")
        stored = _read_toml(path)
        refuse_unknown(stored, fields, f" in {path}")
        values = stored | values
    for name, field in fields.items():
        if name not in values and field.default is None and type(None) not in kinds_of(field):
            raise SettingError(f"{command} needs {_flag(name)}: the {field.metadata['help']}.")
    algorithm = Fitting.pick(values).algorithm if Fitting in groups else None
    others = [group for name, group in ALGORITHMS.items() if name != algorithm]
    groups = tuple(group for group in groups if group not in others)
    if stray := sorted(values.keys() - _fields(groups).keys()):
        raise SettingError(
            f"{stray[0]} is not a setting of {algorithm}. Drop it, or set algorithm."
        )
    for group in groups:
        group.pick(values)
    return command, values


def _fields(groups: Sequence[type[Settings]]) -> dict[str, dataclasses.Field]:
    return {field.name: field for group in groups for field in dataclasses.fields(group)}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("mfspark", description="Matrix factorization on Spark.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (summary, groups) in COMMANDS.items():
        command = commands.add_parser(
            name,
            help=summary,
            description=summary,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        command.add_argument("--conf", metavar="FILE", help="TOML file of these settings")
        for field in _fields(groups).values():
            _add_flag(command, field)
    return parser


def _add_flag(parser: argparse.ArgumentParser, field: dataclasses.Field) -> None:
    kinds, text = kinds_of(field), field.metadata["help"]
    flags = [f"-{field.name}"] * (len(field.name) == 1) + [_flag(field.name)]
    if field.metadata["choices"]:
        text += f": {describe(field)}"
    if field.default is not None:
        text += f" (default: {field.default})"
    if bool in kinds:
        parser.add_argument(*flags, action=argparse.BooleanOptionalAction, help=text)
    else:
        numeric = int in kinds or float in kinds
        parser.add_argument(*flags, type=number if numeric else str, help=text, metavar="X")


def number(text: str) -> int | float | str:
    """Other text is passed on, for the setting to refuse in its own words."""
    try:
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    except ValueError:
        return text


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def search_space(text: str) -> dict[str, Any]:
    """From 'rank=16,32 reg=0.01:1', where commas make a list and a colon a range."""
    space: dict[str, Any] = {}
    for part in text.split():
        name, _, listed = part.partition("=")
        if not listed:
            raise SettingError(f"search cannot hold {part!r}. Write, say, 'rank=16,32 reg=0.01:1'.")
        words = listed.split(":" if ":" in listed else ",")
        values = [{"true": True, "false": False}.get(word, number(word)) for word in words]
        space[name.replace("-", "_")] = tuple(values) if ":" in listed else values
    return space


def _read_toml(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            return tomllib.load(file)
    except (OSError, ValueError) as error:
        raise SettingError(f"Cannot read {path} as TOML ({error}). Correct it or --conf.") from None
