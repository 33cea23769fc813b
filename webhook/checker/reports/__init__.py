"""A file for each output format, with one function: `render(report, options)`. Users' text stays text in each."""

from importlib import import_module
from typing import NamedTuple

from webhook.checker.results import Report

FORMATS = ("text", "json", "sarif", "junit", "github", "markdown", "codequality")


class ReportOptions(NamedTuple):
    fail_on: str
    colour: bool = False


def render(report: Report, name: str, options: ReportOptions) -> str:
    rendered: str = import_module(f"{__name__}.{name}").render(report, options)
    return rendered
