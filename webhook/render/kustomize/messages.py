"""Says why kustomize failed, without quoting a value.

Kustomize quotes patches, literals and whole objects, any of which may be a secret. So a message is made only of phrases
that are known to hold no value.
"""

import re
from collections.abc import Mapping

_ID = r"[\w\[\]-]+\.[\w\[\].-]+/[\w\[\].:${}-]*[\w\]}]"  # of an object, such as Deployment.v1.apps/web.[noNs]
_STAGED_NAME = re.compile(r"\b(?:k\d+|f\d+\.yaml)\b")
_PHRASES = re.compile(
    "|".join(
        (
            rf"may not add resource with an already registered id: {_ID}",
            rf"(?:no matches for Id|no resource matches strategic merge patch|multiple matches for Id) \"?{_ID}\"?",
            r"failed to find unique target for patch|multiple matches for selector|multiple possible referrals",
            r"namespace transformation produces ID conflict|exists; behavior must be merge or replace",
            r"merging from generator|does not exist; cannot merge or replace",
            r"unable to parse SM or JSON patch|must specify a target for",
            r"(?:add|remove|replace|move|copy|test) operation does not apply(?:: doc is missing (?:path|key))?",
            r'(?<=doc is missing path: )"?/[\w./~-]*"?|(?<=doc is missing key: )/[\w./~-]*',
            r"testing value /[\w./~-]* failed|missing Resource metadata",
            r"missing metadata\.name|missing kind|wrong node kind(?:: expected \w+ but got \w+)?",
            r"yaml: (?:line \d+: )?(?:did not find|could not find|found|mapping values|block sequence)[a-z ',:<>-]+",
            r"unknown anchor|invalid map key|already defined at line \d+|cannot unmarshal [\w!]+ into Go \w+",
            r'invalid Kustomization|json: unknown field "\w+"|kustomization\.yaml is empty',
            r"(?:kind|apiVersion for \w+) should be [\w./]+(?: or \w+)?|expected kind (?:!= )?'Component'",
            r"invalid literal source|is not a valid key name|illegally repeats the key|invalid utf8 bytes",
            rf"nothing selected by(?: {_ID})?|Unable to remove nonexistent key: [\w./-]+",
            r"fieldPath `[\w.\[\]=/-]+` is missing for replacement source",
            r'unable to find (?:or create )?field "?[\w.\[\]=/-]+"? in replacement target|delimiter option can only be',
            r"resource with name [\w.-]+ does not match a config|cannot be mapped to a field in the set of known",
            r"^(?:kustomize|kubectl) ended with status -?\d+$",
        )
    )
)
_UNKNOWN = "kustomize's message is not shown, since it may quote a value; run `kustomize build` to see it"


def reason(stderr: str, shown: Mapping[str, str]) -> str:
    """Names the innermost cause. `shown` has what the user calls each staged file and folder."""
    message = " ".join(re.split(r"(?im)^error: ", stderr, maxsplit=1)[-1].split())
    phrases = dict.fromkeys(found[0] for found in _PHRASES.finditer(message))
    places = [shown[name] for name in _STAGED_NAME.findall(message) if shown.get(name)]
    return "".join(f"{place}: " for place in places[-1:]) + (": ".join(phrases) or _UNKNOWN)
