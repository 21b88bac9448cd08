"""The only way to the screen, so that no secret and no service's control characters get there."""

import json
import re
import sys
from collections.abc import Iterable
from typing import Any

import typer

from deployer.engine.values import Values, map_text
from deployer.problems import BadInput, Place, Problem

Line = str | tuple[str, str]  # with a colour


class Terminal:
    def __init__(self, values: Values) -> None:
        self._values = values

    def clean(self, text: str) -> str:
        return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda m: repr(m[0])[1:-1], self._values.redact(text))

    def result(self, lines: Iterable[Line], *, aside: bool = False) -> None:
        """`aside` is for what is no result, such as progress."""
        styled = (
            self.clean(line) if isinstance(line, str) else typer.style(self.clean(line[0]), fg=line[1])
            for line in lines
        )
        typer.echo("\n".join(styled), err=aside)

    def json(self, document: Any) -> None:
        typer.echo(json.dumps(map_text(document, self._values.redact), indent=2))

    def ask(self, question: str, option: str) -> str:
        if not sys.stdin or not sys.stdin.isatty():
            raise BadInput(Problem(Place("deploy"), "there is no terminal to ask on", f"Add {option}."))
        typer.echo(f"\n{question} ", nl=False, err=True)
        return sys.stdin.readline().strip()
