"""YAML is read as DVC reads it, which is by the rules of version 1.2."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from ddp.base.errors import DDPError
from ddp.base.yaml_text import parse_yaml

TRICKY = ["no", "on", "Y", "1e-5", "1E3", "010", "-.5", "1:30", "1_000", "~", "null", "True", ".inf", "0.1.2", "what?"]
SCALARS = st.one_of(st.sampled_from(TRICKY), st.integers(), st.floats(allow_nan=False), st.booleans(), st.none())


@pytest.mark.parametrize("text", TRICKY)
def test_a_typed_value_means_what_it_does_to_dvc(text):
    expected = YAML(typ="safe", pure=True).load(f"a: {text}\nb: [{text}]")
    assert repr(parse_yaml(f"a: {text}\nb: [{text}]", "params.yaml")) == repr(expected)
    assert parse_yaml(f"a: {text}", "data.yaml", as_text=True) == {"a": text}


@given(st.dictionaries(st.sampled_from(TRICKY), SCALARS | st.lists(SCALARS, max_size=3), max_size=4))
def test_what_dvc_writes_is_read_back(values):
    text = io.StringIO()
    YAML().dump(values, text)
    assert parse_yaml(text.getvalue(), "params.yaml") == values


def test_a_section_may_be_merged_but_no_key_repeated():
    assert parse_yaml("a: &a {x: 1, y: 2}\nb: {<<: *a, y: 3}", "grid.yaml")["b"] == {"x": 1, "y": 3}
    with pytest.raises(DDPError, match=r'(?s)duplicate key "lr".*line 3'):
        parse_yaml("train:\n  lr: 1\n  lr: 2", "params.yaml")
