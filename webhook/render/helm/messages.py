"""Says why helm failed, without quoting a value.

Helm's messages quote values in many ways, and a template can encode one before it fails. So nothing is masked. Instead
a message is made only of phrases that are known to hold no value, and of words that the chart's templates have.
"""

import re
from typing import Any

from webhook.render.helm.chart import Chart
from webhook.render.located import walk

_PLACE = re.compile(r"(?<![\w./-])[\w.-]{1,100}(?:/charts/[\w.-]+)*/templates/([\w./-]+)(?::\d+)*")
_FAIL = re.compile(r"execution error at \(([^()\s]+)\): ")
_TYPE = r"[\w.*\[\]]+(?: \{\})?"
# What stands in a group may come from a string that `tpl` was given, so it is shown only if a template has it too.
_PHRASES = re.compile(
    "|".join(
        (
            rf"<([\w.$]+)>: nil pointer evaluating {_TYPE}\.(\w+)",
            r"nil pointer evaluating",
            rf"can't evaluate field (\w+) in type {_TYPE}",
            rf"wrong type for value; expected {_TYPE}; got {_TYPE}",
            r'no template "([\w.-]+)"|(?:template|function) "([\w.-]+)" not defined',
            r'undefined variable "\$(\w+)"|error calling (?!include|tpl)(\w+)|wrong number of args for (\w+)',
            r"range can't iterate over|index out of range|index of (?:untyped nil|nil pointer)|len of nil pointer",
            r"incompatible types for comparison|invalid value; expected \w+|invalid type for comparison",
            r"unexpected EOF|unclosed action|unterminated quoted string|missing value for (?:if|with|range|command)",
            r"unexpected \{\{(?:end|else)\}\}|cannot parse template|rendering template has a nested reference",
            r"error converting YAML to JSON|unknown anchor|invalid map key|cannot unmarshal \w+ into Go \w+",
            r"yaml: (?:line \d+: )?(?:did not find|could not find|found|mapping values|block sequence)[a-z ',:<>-]+",
            r"chart requires kubeVersion: [\d.<>=~^ |,*xv-]+ which is incompatible with Kubernetes v[\d.]+",
            r"validation: chart\.metadata\.\w+|is required|is invalid|invalid release name|Chart\.yaml file is missing",
            r"library charts are not installable|missing in charts/ directory|cannot load (?:values|Chart)\.yaml",
            r"larger than the maximum (?:file )?size|error unpacking subchart|type mismatch on|invalid kube version",
            r"^helm ended with status -?\d+$",
        )
    )
)
_UNKNOWN = "helm's message is not shown, since it may quote a value; run `helm template` to see it"
_LONGEST = 4_000


def reason(stderr: str, chart: Chart, values: Any) -> str:
    """Names the template at fault and the cause, without the calls between them."""
    message = " ".join((stderr.partition("Error: ")[2] or stderr).partition("\nUse --debug")[0].split())
    failed = _FAIL.search(message)
    before = message[: failed.end() if failed else _LONGEST]
    places = [place for place in _PLACE.finditer(before) if chart.mentions(place[1].rpartition("/")[2])]
    start = f"{places[-1][0]}: " if places else ""
    if failed:  # by `fail` or `required`, in the chart's own words
        return start + _in_own_words(message[failed.end() :][:_LONGEST], chart, values)
    cause = before[places[-1].end() :] if places else before
    phrases = dict.fromkeys(_without_foreign_names(found, chart) for found in _PHRASES.finditer(cause))
    return start + (": ".join(phrases) or _UNKNOWN)


def _without_foreign_names(found: re.Match[str], chart: Chart) -> str:
    phrase = found[0]
    for name in filter(None, found.groups()):
        if not chart.mentions(name):
            phrase = phrase.replace(name, "...")
    return phrase


def _in_own_words(message: str, chart: Chart, values: Any) -> str:
    sources = [values, *(layer.source.value for layer in chart.defaults())]
    strings = {value for _, value in walk(sources) if isinstance(value, str) and len(value) > 3}
    shown: list[str] = []
    for word in message.split()[:60]:
        is_own = word not in strings and chart.mentions(word)
        if is_own or shown[-1:] != ["..."]:
            shown.append(word if is_own else "...")
    return " ".join(shown)
