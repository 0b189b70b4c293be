"""The keywords that a public function accepts are those that its annotations show to editors."""

import inspect
import re
from dataclasses import fields

import pytest

import theorywb as tw
from theorywb.data.layout import FileLayout
from theorywb.model import keywords

FUNCTIONS = ["spectrum", "curve", "bounds", "rate", "derive", "check", "samples", "simulate", "report"]


def annotated_keywords(function):
    """Return the names that an editor sees: those in the definition, and those of the class that it unpacks."""
    *named, options = inspect.signature(inspect.unwrap(function)).parameters.values()
    unpacked = getattr(keywords, re.fullmatch(r"Unpack\[(\w+)\]", options.annotation)[1])
    return {parameter.name for parameter in named}, set(unpacked.__annotations__)


def is_refused(function, name):
    """Call it with too many positional arguments, which is found after the keywords and before any work is done."""
    with pytest.raises(TypeError) as refusal:
        function(None, None, None, **{name: None})
    return "unexpected keyword" in str(refusal.value)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_the_accepted_keywords_are_the_annotated_ones(name):
    function = getattr(tw, name)
    visible = set().union(*annotated_keywords(function))
    of_inner_functions = {"symbolic", "beside", "solved", "values", "name", "options"}
    candidates = of_inner_functions.union(*(part for f in FUNCTIONS for part in annotated_keywords(getattr(tw, f))))
    assert {keyword for keyword in candidates if not is_refused(function, keyword)} == visible
    assert set(inspect.signature(function).parameters) == visible


@pytest.mark.parametrize("name", FUNCTIONS)
def test_help_documents_each_option_once(name):
    function = getattr(tw, name)
    _, options = annotated_keywords(function)
    section = function.__doc__.partition("Other Parameters")[2]
    assert sorted(re.findall(r"^(\w+) : ", section, re.MULTILINE)) == sorted(options)


def test_no_other_public_function_hides_its_keywords():
    for name in set(tw.__all__) - set(FUNCTIONS):
        public = getattr(tw, name)
        members = vars(public).values() if inspect.isclass(public) else [public]
        for function in filter(inspect.isfunction, members):
            if function.__module__.startswith("theorywb"):
                assert inspect.getfullargspec(inspect.unwrap(function)).varkw is None, function


def test_the_keywords_of_a_file_are_the_fields_of_its_layout():
    assert keywords.keyword_names(keywords.FileKeywords) == tuple(field.name for field in fields(FileLayout))


def test_a_misspelt_named_argument_is_named():
    with pytest.raises(TypeError, match="Did you mean noise_variance"):
        tw.bounds("se(1)", "uniform(0, 1)", n=1, noise_varaince=1)
