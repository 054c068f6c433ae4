"""Renders with Brasa and with Jinja2 as transformers sets it up, and compares the two."""

import functools
import json
import subprocess
import warnings
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import jinja2
from jinja2.ext import Extension, loopcontrols
from jinja2.parser import Parser
from jinja2.sandbox import ImmutableSandboxedEnvironment

# Only a client's text holds the first letters, and only a template's holds the second, so each one's origin is known.
CLIENT_LETTERS = "жЖ🙂"
TEMPLATE_LETTERS = "|§"
TRUSTED = {"bos_token": "<|bos|>", "eos_token": "<|eos|>"}

Object = dict[str, Any]
Job = tuple[str, Object]  # a template and a client's variables


class RaisedError(Exception):
    pass


class Generation(Extension):
    tags = {"generation"}

    def parse(self, parser: Parser) -> jinja2.nodes.Node:
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("render"), [], [], body)

    def render(self, caller: Callable[[], str]) -> str:
        return caller()


def raise_exception(message: str) -> None:
    raise RaisedError(message)


def tojson(
    value: Any, ensure_ascii: bool = False, indent: Any = None, separators: Any = None, sort_keys: bool = False
) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


ENVIRONMENT = ImmutableSandboxedEnvironment(trim_blocks=True, lstrip_blocks=True, extensions=[Generation, loopcontrols])
ENVIRONMENT.filters["tojson"] = tojson
ENVIRONMENT.globals.update(raise_exception=raise_exception, strftime_now=lambda form: datetime.now().strftime(form))
compile_template = functools.cache(ENVIRONMENT.from_string)


def render_with_jinja2(source: str, variables: Object) -> Object:
    try:
        with warnings.catch_warnings(action="ignore"):  # of unknown escapes and of constants that cannot be indexed
            return {"text": compile_template(source).render(variables | TRUSTED)}
    except RaisedError as error:
        return {"raised": str(error)}
    except Exception as error:
        return {"error": repr(error)}


def render_with_brasa(build: Path, jobs: Sequence[Job]) -> list[Object]:
    lines = [json.dumps({"template": source, "trusted": TRUSTED, "untrusted": variables}) for source, variables in jobs]
    run = subprocess.run([build / "jinja_driver"], input="\n".join(lines).encode(), stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in run.stdout.splitlines()]


def origins_hold(result: Object) -> bool:
    data = result["text"].encode()
    marked = b"".join(data[begin:end] for begin, end in result["untrusted"]).decode()
    all_of_client = all(marked.count(letter) == result["text"].count(letter) for letter in CLIENT_LETTERS)
    return all_of_client and not any(letter in marked for letter in TEMPLATE_LETTERS)


def agree(expected: Object, actual: Object) -> bool:
    if "text" in expected:
        return actual.get("text") == expected["text"] and origins_hold(actual)
    return "error" in actual if "error" in expected else actual == expected


def assert_same(build: Path, jobs: Sequence[Job]) -> int:
    """Both give the same text or raised message, or both fail. Returns how many jobs gave text."""
    expected = [render_with_jinja2(*job) for job in jobs]
    rows = zip(jobs, expected, render_with_brasa(build, jobs), strict=True)
    differences = [f"{job[0][:300]!r}\n  jinja2: {a}\n  brasa:  {b}" for job, a, b in rows if not agree(a, b)]
    assert not differences, f"{len(differences)} of {len(jobs)} differ:\n" + "\n".join(differences[:20])
    return sum("text" in result for result in expected)
