"""Read a policy file from disk."""

from typing import Any

import yaml

from webhook.model.paths import printable, show
from webhook.policy import Policy, parse_policy, require_known_rules
from webhook.policy.schema import PolicyError
from webhook.rules.catalog import RULES

_MAX_BYTES = 1 << 20  # what a ConfigMap holds
_MAX_NODES = 200_000  # after aliases are expanded


class _Constructor(yaml.constructor.SafeConstructor):
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        """PyYAML trusts a tag: on `!!bool maybe` it raises whatever its conversion happens to."""
        try:
            return super().construct_object(node, deep)
        except (LookupError, AttributeError, TypeError, ValueError, ArithmeticError):
            what = show(node.value) if isinstance(node, yaml.ScalarNode) else "this"
            tag = node.tag.rpartition(":")[2]
            raise PolicyError(f"line {node.start_mark.line + 1}: {what} is not a valid YAML {tag}") from None


def load_policy(path: str | None) -> Policy:
    """No path means the defaults."""
    return Policy() if path is None else policy_from(read_bytes(path), path)


def read_bytes(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise PolicyError(f"cannot read policy file {path}: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise PolicyError(f"policy file {path}: larger than 1 MiB")
    return data


def policy_from(data: bytes, name: str) -> Policy:
    try:
        policy = parse_policy(document(data))
        require_known_rules(policy, RULES)
        return policy
    except PolicyError as error:
        raise PolicyError(f"policy file {name}: {error}") from None
    except Exception as error:  # YAML has values that JSON lacks, such as a date as a key
        raise PolicyError(f"policy file {name}: holds a value that no key takes: {printable(str(error))}") from None


def document(data: bytes) -> Any:
    """The file's one YAML document, as plain values."""
    try:
        roots = [root for root in yaml.compose_all(data, yaml.SafeLoader) if not root.tag.endswith(":null")]
        if len(roots) > 1:
            raise PolicyError(f"line {roots[1].start_mark.line + 1}: a second YAML document; the policy is one")
        if not roots:
            return None
        _refuse_repeats(roots[0])
        return _Constructor().construct_document(roots[0])
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise PolicyError(f"{line}not valid YAML: {error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise PolicyError(f"not valid YAML in UTF-8 or UTF-16: {str(error).splitlines()[0]}") from None
    except RecursionError:
        raise PolicyError("nested too deeply") from None
    except OverflowError:
        raise PolicyError("not valid YAML: an escape names no character") from None


def _refuse_repeats(root: yaml.Node) -> None:
    """YAML keeps only the last of two equal keys, which would drop a setting in silence."""
    pending = [root]
    for _ in range(_MAX_NODES):
        if not pending:
            return
        node = pending.pop()
        if isinstance(node, yaml.SequenceNode):
            pending += node.value
        elif isinstance(node, yaml.MappingNode):
            seen = set()
            for key, value in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise PolicyError(f"line {key.start_mark.line + 1}: a key must be plain text")
                if key.value in seen:
                    raise PolicyError(f"line {key.start_mark.line + 1}: key {show(key.value)} appears twice")
                seen.add(key.value)
                pending.append(value)
    raise PolicyError(f"expands to more than {_MAX_NODES} values")
