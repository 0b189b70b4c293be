"""What to tell a user who typed a name that has no meaning where it stands.

In a formula, any name without another meaning is a parameter. So a mistake cannot be told from a parameter by the
grammar, but only by the name and its `Place`. There are three cases.

    the name is                       for example, in a claim    what happens
    plainly no parameter              theta_k, informaton        `misuse` refuses it as soon as it is read
    a parameter, or a word of ours    N, sigma2                  it is a parameter, and a message adds its `reminder`
    an ordinary parameter             C, b                       it is a parameter

A name to which the user has given a value is always a parameter. One that lacks a value where a number is needed gets
the message of `without_value`. The other functions answer an unknown function, quantity or option. All of them return
text, which they take from the tables in `vocabulary`.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from difflib import get_close_matches

from theorywb.base.errors import suggestion
from theorywb.base.vocabulary import (
    CONCEPTS,
    DENSITY_EXAMPLES,
    FUNCTION_HINTS,
    GREEK_LETTERS,
    HINTS,
    HINTS_EVERYWHERE,
    KERNEL_EXAMPLES,
    OPTION_SYNONYMS,
    OPTIONS_OF_OTHER_COMMANDS,
    PARAMETER_WORDS,
    QUANTITIES_BY_COMMANDS,
    Concept,
    Hint,
    Options,
    Place,
)

# How alike two names must be, on difflib's scale from 0 to 1, for one to be offered for the other. They are tuned. The
# first is for a name that might be a parameter, and takes one wrong letter in five. The second is for one that cannot.
_SURELY_MISSPELT = 0.8
_PERHAPS_MISSPELT = 0.66
_LEAST_SHARE_OF_LETTERS = 0.65  # that a misspelt name has of the right one; it is tuned too

_LONGEST_SYMBOL = 2  # a name of up to so many letters is a symbol: its case matters, and it is no misspelt word

# A letter or a usual word for a parameter, with any subscript.
_PARAMETER = re.compile(
    rf"([^\W\d_]|{'|'.join([*GREEK_LETTERS.split(), *PARAMETER_WORDS.split()])})(\d*|\d*_\w+)", re.IGNORECASE
)

_COMMANDS_OF_QUANTITY = {name: commands for commands, names in QUANTITIES_BY_COMMANDS.items() for name in names.split()}

_HOW_TO_DEFINE = (
    'To add your own, give --define "mine=sum(lambda_k^2)" (in Python, define={"mine": "sum(lambda_k^2)"}).'
)
_NAMED_KERNELS = f"The named kernels are {', '.join(KERNEL_EXAMPLES)}. Write any other kernel as a formula in x and y."
_NAMED_DENSITIES = (
    f"The named densities are {', '.join(DENSITY_EXAMPLES)}, sphere, ball. Write any other density as a formula in x."
)


# Names in formulas


def misuse(name: str, place: Place, known: Collection[str] = ()) -> str | None:
    """Return the refusal of a name that is plainly no parameter in this place, or None if it may be one.

    `known` are the names that do have a meaning there.

    >>> misuse("brownian", Place.KERNEL)
    'Unknown name brownian. The kernel min(x, y) of Brownian motion is wiener.'
    >>> misuse("sigma", Place.KERNEL) is None
    True
    """
    hint = _hint_among((*HINTS[place], *HINTS_EVERYWHERE), name)
    if hint:
        advice = None if hint.also_a_parameter else _sentence(hint)
    elif place is Place.CURVE:
        advice = _misuse_about_a_curve(name, known)
    else:
        advice = _misuse_in_a_problem(name, place)
    return f"Unknown name {name}. {advice}" if advice else None


def _misuse_about_a_curve(name: str, known: Collection[str]) -> str | None:
    """Return the advice on a name in a claim or a definition that seems to be meant as a quantity, or else None."""
    about_a_quantity = _about_a_quantity(name, known)
    if about_a_quantity:
        return about_a_quantity
    misspelt = _nearest(name, known, _SURELY_MISSPELT)
    if name.endswith("_k") and not misspelt:
        return "The only sequence in k that a formula can use is lambda_k, the eigenvalues."
    is_of_a_family = re.fullmatch(r"(truth|mse|risk|gibbs|gain)_[^\W\d]\w+", name)
    if misspelt and (name.endswith("_k") or not _may_be_a_variant(name)):
        return f"Did you mean {misspelt}?"
    return suggestion(name, _quantities_among(known)) if is_of_a_family else None


def _misuse_in_a_problem(name: str, place: Place) -> str | None:
    """Return the advice on a name that belongs in another place or is a misspelt word of this one, or else None."""
    # A ridge or a noise variance may be left as a symbol under the name "ridge", which is also that of a quantity.
    if name in _COMMANDS_OF_QUANTITY and name != "ridge":
        return (
            "This is the name of a computed quantity, which can be used only in --claim or --define. "
            f"{_contents(place)}"
        )
    if _may_be_a_variant(name) or name == "ridge":
        return None
    if place is Place.RIDGE and _nearest(name, ["best"], _PERHAPS_MISSPELT) and len(name) == len("best"):
        return "Did you mean best?"
    if place in (Place.RIDGE, Place.EXPECTED_RATE) and _nearest(name, ["noise_variance"], _SURELY_MISSPELT):
        return "Did you mean noise_variance?"
    return _nearest_named(name, place, _SURELY_MISSPELT) if len(name) > _LONGEST_SYMBOL else None


def unknown_word(name: str, place: Place, functions: Collection[str] = ()) -> str:
    """Return the refusal of a word that is meant to name a kernel, a density or a true function, and names none.

    `functions` are the names that a formula may call.
    """
    advice = _about_a_named_thing(name, place)
    if advice is None and name.lower() in functions:
        argument = "-r" if place is Place.KERNEL else "x"
        advice = f"It is a function, so it needs an argument, as in {name}({argument}). {_what_there_is(place)}"
    if advice is None and place is Place.TRUTH:
        advice = _function_hint(name)
    advice = advice or _misuse_in_a_problem(name, place) or _nearest_named(name, place, _PERHAPS_MISSPELT)
    return f"Unknown {_subject(place)} {name}. {advice or _what_there_is(place)}"


def unknown_function(
    name: str, place: Place | None, functions: Collection[str], known: Collection[str], as_product: str
) -> str:
    """Return the refusal of a call of a name that is none of the `functions`.

    `known` are the names that have a meaning without a call. `as_product` is the formula with a * before the bracket,
    or empty if that would not be valid.
    """
    advice = _about_a_call(name, place, known)
    if advice:
        return f"Unknown function {name}. {advice}"

    nearest = None if looks_like_a_parameter(name) else _nearest(name, functions, _PERHAPS_MISSPELT)
    if nearest:
        return f"Unknown function {name}. Did you mean {_with_example(nearest, place)}?"
    if looks_like_a_parameter(name) and as_product:
        return f"Unknown function {name}. For a product, write {as_product}; for a function, write out its formula."
    if place in (Place.KERNEL, Place.DENSITY):
        advice = _what_there_is(place)
    else:
        advice = f"Write out its formula. The functions are {', '.join(sorted(filter(str.isascii, functions)))}."
    or_a_product = f" For a product, write {as_product}." if as_product else ""
    return f"Unknown function {name}. {advice}{or_a_product}"


def _about_a_call(name: str, place: Place | None, known: Collection[str]) -> str | None:
    """Return the advice on a called name that the vocabulary knows, or else None."""
    if place is Place.CURVE and name in known and len(name) > _LONGEST_SYMBOL:
        return f"Write {name} without an argument. For a product, put a * before the bracket."
    advice = _about_a_named_thing(name, place) if place else None
    if advice is None and place is Place.CURVE:
        advice = _about_a_quantity(name, known)
    return advice or _function_hint(name)


def _function_hint(name: str) -> str | None:
    hint = _hint_among(FUNCTION_HINTS, name)
    return _sentence(hint) if hint else None


def reserved(name: str, meaning: str, place: Place | None, variables: Sequence[str]) -> str:
    """Return the refusal of a name that has a `meaning` elsewhere, such as n in a kernel or x in a claim.

    `variables` are the names of which the formula may be a function.
    """
    has_several_inputs = "x2" in variables
    if place is None or has_several_inputs:
        expected = f"a formula in {', '.join(variables)}" if variables else "a constant"
        return f"{name} is {meaning}, and has no meaning here, where {expected} is expected."
    return f"{name} is {meaning}, and has no meaning in {place.noun}. {_contents(place)}"


def reminder(name: str, place: Place) -> str | None:
    """Return a sentence on what a parameter's name often stands for, such as N for n, or None for most names."""
    hint = _hint_among(HINTS[place], name)
    return _sentence(hint) if hint else None


def without_value(names: Sequence[str], place: Place, known: Collection[str] = ()) -> str:
    """Return the refusal of parameters that have no value. The advice is about the first.

    >>> without_value(["b"], Place.KERNEL)
    'Unknown name b. If it is a parameter, give it a value, as in --set b=1 (in Python, set={"b": 1}).'
    """
    name = names[0]
    how_to_set = f'--set {name}=1 (in Python, set={{"{name}": 1}})'
    opening = f"Unknown name {', '.join(names)}."
    meant = reminder(name, place)
    instead = None if meant else _instead_of_a_value(name, place, known)
    if instead:
        return f"{opening} {instead}"
    subject = "it" if len(names) == 1 and not meant else name
    sentences = [opening, meant, f"If {subject} is a parameter, give it a value, as in {how_to_set}."]
    return " ".join(filter(None, sentences))


def _instead_of_a_value(name: str, place: Place, known: Collection[str]) -> str | None:
    """Return the advice on a name without a value that is unlikely to be a parameter, or None if it may well be one."""
    if looks_like_a_parameter(name) or len(name) <= _LONGEST_SYMBOL:
        return None
    if place is Place.CURVE:
        return f"{_nearest_quantity(name, _quantities_among(known))} {_HOW_TO_DEFINE}"
    if place is Place.RIDGE:
        return _contents(place)
    return _about_a_named_thing(name, place)


def looks_like_a_parameter(name: str) -> bool:
    """Say whether a name is a letter or a usual word for a parameter, with or without a subscript."""
    return _PARAMETER.fullmatch(name) is not None


def _may_be_a_variant(name: str) -> bool:
    """Say whether a name may be a parameter however much it resembles one of our words, as period and mse0 do."""
    return looks_like_a_parameter(name) or name[-1].isdigit()


# Kernels and densities


def _about_a_named_thing(name: str, place: Place) -> str | None:
    """Return the advice on a name that the vocabulary knows here, or as a kernel or a density elsewhere."""
    hint = _hint_among((*HINTS[place], *HINTS_EVERYWHERE), name)
    if hint:
        return _sentence(hint)
    key = name.lower()
    if key in KERNEL_EXAMPLES and place is Place.TRUTH:
        teacher = _options_text({"teacher": KERNEL_EXAMPLES[key]})
        return f"It is a kernel. To draw the true function from it, give {teacher}."
    if key in KERNEL_EXAMPLES and place is not Place.KERNEL:
        return f"It is a kernel, and the kernel must be given as the first argument. {_what_there_is(place)}"
    if key in DENSITY_EXAMPLES and place is not Place.DENSITY and not looks_like_a_parameter(name):
        density = _options_text({"density": DENSITY_EXAMPLES[key]})
        return f"It is a density of the inputs, which is given as {density}. {_what_there_is(place)}"
    return None


def _nearest_named(name: str, place: Place, likeness: float) -> str | None:
    """Return the advice on the kernel or density that a name resembles, by our name for it or another's."""
    if place not in (Place.KERNEL, Place.DENSITY):
        return None
    ours = list(KERNEL_EXAMPLES) if place is Place.KERNEL else [*DENSITY_EXAMPLES, "ball"]
    others = [other for hint in HINTS[place] if not hint.also_a_parameter for other in hint.names.split()]
    nearest = _nearest(name, ours, likeness)
    if nearest:
        return f"Did you mean {_with_example(nearest, place)}?"
    nearest = _nearest(name, others, _SURELY_MISSPELT)
    return reminder(nearest, place) if nearest else None


def _with_example(name: str, place: Place | None) -> str:
    """Return a name, followed by a call that works if it is a kernel or a density that takes arguments."""
    examples = DENSITY_EXAMPLES if place is Place.DENSITY else KERNEL_EXAMPLES
    example = examples.get(name, name)
    return name if example == name else f"{name}, as in {example}"


def _what_there_is(place: Place) -> str:
    return {Place.KERNEL: _NAMED_KERNELS, Place.DENSITY: _NAMED_DENSITIES}.get(place) or _contents(place)


def _contents(place: Place) -> str:
    return f"Write {place.noun} as a formula in {place.contents}."


def _subject(place: Place) -> str:
    """Return the name of a place without its article."""
    return place.noun.split(maxsplit=1)[1]


# Quantities


def unknown_quantity(name: str, known: Collection[str]) -> str:
    """Return the refusal of a name in a list of quantities, of which the command offers those that are `known`."""
    advice = _about_a_quantity(name, known)
    if advice is None and _hint_among((*HINTS[Place.CURVE], *HINTS_EVERYWHERE), name):
        # It is another word of the theory, and no misspelt quantity.
        advice = _all_quantities(known)
    return f"There is no quantity {name!r} here. {advice or _nearest_quantity(name, known)}"


def _about_a_quantity(name: str, known: Collection[str]) -> str | None:
    """Return the advice on a quantity of another command, or on another's name for one of ours. Otherwise None."""
    sentences = []
    if name in _COMMANDS_OF_QUANTITY:
        sentences.append(f"It is computed by {_COMMANDS_OF_QUANTITY[name]}.")
    concept = _concept_of(name)
    if concept is None:
        return f"{sentences[0]} {_all_quantities(_quantities_among(known))}" if sentences else None

    ours = concept.ours.split()
    offered = [quantity for quantity in ours if quantity in known]
    if offered:
        sentences.append(f"For {concept.meaning}, write {_one_of(offered)} here.")
    if name not in _COMMANDS_OF_QUANTITY and ours[0] not in known:
        sentences.append(f"{ours[0]} is computed by {_COMMANDS_OF_QUANTITY[ours[0]]}.")
    if not offered:
        sentences.append(_all_quantities(_quantities_among(known)))
    return " ".join(sentences)


def _concept_of(name: str) -> Concept | None:
    """Return the concept to which a name belongs, as one of our quantities or as a synonym."""
    for concept in CONCEPTS:
        if _is_among(name, f"{concept.ours} {concept.synonyms}"):
            return concept
    return None


def _nearest_quantity(name: str, known: Collection[str]) -> str:
    nearest = _nearest(name, known, _PERHAPS_MISSPELT)
    return f"Did you mean {nearest}?" if nearest else _all_quantities(known)


def _one_of(names: Sequence[str]) -> str:
    """Return the names as alternatives: a, b or c."""
    *others, last = names
    return f"{', '.join(others)} or {last}" if others else last


def _all_quantities(known: Collection[str]) -> str:
    return f"The quantities here are {', '.join(known)}."


def _quantities_among(known: Collection[str]) -> list[str]:
    return [name for name in known if name in _COMMANDS_OF_QUANTITY]


# Options


def option_meant(name: str, known: Collection[str]) -> str | None:
    """Return the keyword among those `known` that other libraries call by this name, or None.

    >>> option_meant("sigma2", ["ridge", "noise_variance"])
    'noise_variance'
    """
    for keyword, synonyms in OPTION_SYNONYMS.items():
        if keyword in known and (name == keyword or _is_among(name, synonyms)):
            return keyword
    return None


def about_a_missing_option(name: str) -> str | None:
    """Return the advice on an option that only some commands can have, by our name or another's, or else None."""
    keyword = option_meant(name, OPTIONS_OF_OTHER_COMMANDS)
    return OPTIONS_OF_OTHER_COMMANDS[keyword] if keyword else None


def nearest_option(name: str, known: Collection[str]) -> str | None:
    """Return the keyword that a name abbreviates or misspells, or None."""
    completions = [keyword for keyword in known if keyword.startswith(name)]
    return completions[0] if len(completions) == 1 else _nearest(name, known, _PERHAPS_MISSPELT)


def flag_of(keyword: str) -> str:
    """Return the option of the command line that stands for a keyword of the library."""
    return "--" + keyword.replace("_", "-")


# Looking names up, and writing hints out


def _key(name: str) -> str:
    """Return a name without what varies between libraries, so that SquaredExponentialKernel is squared_exponential."""
    if len(name) <= _LONGEST_SYMBOL:
        return name
    return name.lower().replace("_", "").removesuffix("kernel")


def _is_among(name: str, names: str) -> bool:
    """Say whether a name is one of those in a text. One that may be a symbol with a subscript must keep its _."""
    key = _key(name)
    for other in names.split():
        if key == _key(other) and (len(key) > _LONGEST_SYMBOL or name.count("_") == other.count("_")):
            return True
    return False


def _hint_among(hints: Iterable[Hint], name: str) -> Hint | None:
    return next((hint for hint in hints if _is_among(name, hint.names)), None)


def _nearest(name: str, known: Iterable[str], likeness: float) -> str | None:
    """Return the known name that is most like this one in any letter case, or None if none is alike enough."""
    by_lower_case = {other.lower(): other for other in known}
    alike = get_close_matches(name.lower(), by_lower_case, cutoff=likeness)
    abbreviated = [other for other in alike if other.startswith(name.lower())]  # so that mse_up is not taken for mse_uc
    # difflib finds a short word alike to any longer one that has its letters, as foo is to floor.
    of_similar_length = [other for other in alike if len(other) * _LEAST_SHARE_OF_LETTERS <= len(name)]
    candidates = abbreviated + of_similar_length
    return by_lower_case[candidates[0]] if candidates else None


def _sentence(hint: Hint) -> str:
    return hint.text.format(hint.formula or _options_text(hint.options))


def _options_text(options: Options) -> str:
    """Return options as they are typed on the command line, and then as the keywords of the library."""
    flags = []
    keywords = []
    for keyword, value in options.items():
        if isinstance(value, tuple):
            flags.append(f"{flag_of(keyword)} {' '.join(map(str, value))}")
            keywords.append(f"{keyword}={value}")
        else:
            typed = f'"{value}"' if isinstance(value, str) else str(value)
            flags.append(f"{flag_of(keyword)} {typed}")
            keywords.append(f"{keyword}={typed}")
    return f"{' '.join(flags)} (in Python, {', '.join(keywords)})"
