"""The fast path either gives libyaml's value or declines."""

import random
import re

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from bench.manifests import app, make_up
from tests.support.checking import entries
from webhook.manifests import yaml_blocks, yaml_events
from webhook.manifests.reader import Document, Skipped
from webhook.manifests.source import Aliases

ATOMS = [*"abc-:#|>\"'[]{},1y~?!\\é.=%@\t ", ": ", "- ", " #", "|-", ">-", "k: ", '"x"', "'y'", "&a", "*a", "<<", "..."]
ATOMS += ["\\n", "[a, b]", "{a: b}", "0x1", "-1", "\u2028", "\xa0"]


def accepted(text):
    try:
        fast = yaml_blocks.load(text)
    except yaml_blocks.Unusual:
        return False
    trees = yaml_events.load(text, 1, Aliases())
    assert [repr(fast)] == ([repr(tree.value) for tree in trees] or ["None"]), text
    assert not any(tree.duplicates for tree in trees), text
    # Of an item that starts below its dash, either row will do.
    if trees and fast is not None and not re.search(r"(?m)^ *-( +#.*| *)$", text):
        positions = yaml_blocks.Positions(text)
        assert all(positions.row(path) + 1 == line for path, line in lines_of(trees[0].lines)), text
    return True


def lines_of(lines, path=()):
    yield path, lines[0]
    for step, inner in (lines[1] or {}).items():
        yield from lines_of(inner, (*path, step))


def test_random_rows():
    draw = random.Random(1)

    def row():
        start = " " * draw.choice([0, 0, 0, 1, 2, 2, 2, 4]) + draw.choice(["", "", "", "- "])
        key = draw.choice(["", "a: ", "b: ", "c:", "d:", "e: "])
        return start + key + "".join(draw.choices(ATOMS, k=draw.choice([0, 0, 1, 1, 1, 2, 3, 5])))

    texts = ("\n".join(row() for _ in range(draw.randint(1, 5))) + draw.choice(["\n", ""]) for _ in range(60_000))
    assert sum(map(accepted, texts)) > 5000


WORDS = st.text("ab :#-'\"\n1y", max_size=30)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text("ab:- ", max_size=4), inner, max_size=3),
)


def test_random_strings_of_several_rows():
    draw = random.Random(2)
    words = [
        "a",
        "b c",
        "d  e",
        " ",
        "''",
        "'",
        '"',
        "\\n",
        "\\",
        '\\"',
        ": ",
        " #",
        "#",
        "- ",
        "[",
        "{x",
        "\t",
        "é",
        "?",
    ]

    def text():
        opening = draw.choice(["'", "'", '"', '"', "", "", "|", "|-", ">"])
        rows = [" " * draw.choice([0, 1, 2, 2, 2, 2, 2, 3, 4]) for _ in range(draw.randint(1, 3))]
        rows = [row + "".join(draw.choices(words, [9, 9, 3, *[1] * 16], k=draw.randint(0, 3))) for row in rows]
        first = opening + ("" if opening[:1] in ("|", ">") else draw.choice(["x", "x ", "x  y", ""]))
        end = (opening if opening in "'\"" else "") + draw.choice(["\n", "\nz: 1\n", "", " # c\n"])
        return draw.choice(["k: ", "- ", "- k: "]) + "\n".join([first, *rows]) + end

    assert sum(accepted(text()) for _ in range(20_000)) > 3000


@pytest.mark.slow
def test_what_an_emitter_writes():
    taken = []

    @settings(max_examples=400)
    @given(VALUES, st.sampled_from([False, None]), st.sampled_from([None, "|", ">"]), st.sampled_from([10, 80]))
    def compare(value, flow, style, width):
        taken.append(accepted(yaml.safe_dump({"a": value}, default_flow_style=flow, default_style=style, width=width)))

    compare()
    assert sum(taken) > 60


@pytest.mark.parametrize(
    "text",
    [
        *app(1).split("---\n"),
        "--- # Source: a\na:\n- b: 1\n  c:\n  - d\n-\n  e: 'it''s' # so\nf: {}\n",
        "a: a long\n  wrapped value\nb: >-\n  one\n  two\nc: |\n  x\n\n    y\n",
        "a: 'one: ''1''\n  two\n\n  three'\nb: \"one\\n\n  two\"\nc: one.  Two\n  [x] 'y\nd: |\n\n  x\ty\n",
        'f:spec:\n  k:{"name":"a"}:\n    .: {}\n',
    ],
)
def test_everyday_yaml_takes_the_fast_path(text, monkeypatch):
    assert accepted(text)
    monkeypatch.delattr(yaml_events, "load")  # so the reader has nothing to fall back on
    assert [type(entry) for entry in entries(text)] in ([Document], [Skipped])


def test_the_benchmarks_input_is_no_easier_than_real_manifests():
    distinct, comments, declined = make_up(2000)
    assert (distinct >= 0.28, comments >= 0.04, 0.09 <= declined < 0.15) == (True, True, True)


def test_a_repeated_row_gives_values_that_are_not_shared():
    first, second = yaml_blocks.load("- a: [{}]\n- a: [{}]\n")
    assert first["a"][0] is not second["a"][0]
