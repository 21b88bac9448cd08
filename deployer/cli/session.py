"""From options to a loaded project that is connected to its cloud."""

import re
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace

from deployer.cli import local_cloud
from deployer.cli.options import Options
from deployer.cli.terminal import Terminal
from deployer.cloud.login import azure_tokens
from deployer.engine.failure import Failure
from deployer.engine.values import Values
from deployer.problems import BadInput, Place, Problem
from deployer.project import Project, load_project


def load(options: Options, *, offline: bool = False) -> Project:
    try:
        _check(options)
        variables = dict(setting.split("=", 1) for setting in options.variables or [])
        offline = offline or options.local or bool(options.local_url)
        return load_project(options.path, options.environment, variables, offline=offline)
    except BadInput as bad:
        if options.format == "json":
            problems = [{**asdict(p.place), "message": p.message, "hint": p.hint} for p in bad.problems]
            Terminal(Values()).json({"format": 1, "problems": problems})
        raise


def _check(options: Options) -> None:
    problems = [
        Problem(Place("--var"), f"'{setting}' has no value", "Write it as --var KEY=VALUE.")
        for setting in options.variables or []
        if "=" not in setting
    ]
    url = options.local_url
    if url is not None and not re.fullmatch(r"http://127\.0\.0\.1:\d{1,5}/?", url):
        hint = "Give the URL that `deploy local serve` printed, as in http://127.0.0.1:8080."
        problems.append(Problem(Place("--local-url"), f"'{url}' is not the local cloud", hint))
    if problems:
        raise BadInput(*problems)


@contextmanager
def connected(project: Project, options: Options) -> Iterator[Terminal]:
    terminal = Terminal(project.blueprint.values)
    with ExitStack() as stack:
        if options.local_url:
            project.cloud.use_local(options.local_url)
        elif options.local:
            project.cloud.use_local(
                stack.enter_context(local_cloud.running(project.blueprint.folder / ".deploy"))
            )
        else:
            project.cloud.use_azure(azure_tokens())
        stack.callback(project.cloud.session.close)
        try:
            project.cloud.log_in()
            yield terminal
        except BadInput as bad:
            raise BadInput(*(replace(p, message=terminal.clean(p.message)) for p in bad.problems)) from None
        except Failure as failure:
            raise Failure(terminal.clean(str(failure))) from None
        except Exception:
            raise Failure(
                terminal.clean(f"A fault in deploy; please report it.\n{traceback.format_exc()}")
            ) from None
