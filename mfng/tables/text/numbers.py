"""What the text of one cell means: a number in some style, a word, or nothing."""

import contextlib
import functools
import math
import re
import unicodedata

from mfng.tables.table import Value

_MARKS = ["", "NA", "N/A", "#N/A", "<NA>", "NaN", "Null", "?", "."]
MISSING = {form for x in _MARKS for form in (x, x.lower(), x.upper())}  # but Na is sodium
BOOLEANS = {"false": 0.0, "no": 0.0, "true": 1.0, "yes": 1.0}

_ESCAPED = re.compile(r"^'(?=[=+\-@])")  # as our own tables keep formulas text
_AFFIXED = re.compile(r"([-+]?)([$€£¥]\s?|)(.*?)(\s?[%$€£¥]|)", re.DOTALL)
_DIGITS = r"[-+]?(\d*|[1-9]\d{{0,2}}([{0}\s'’]\d{{3}})+)(\{1}\d*)?([eE][-+]?\d+)?"
_WITH_MARK = {mark: re.compile(_DIGITS.format(other, mark)) for mark, other in (".,", ",.")}


def tidy(text: str) -> str:
    return _ESCAPED.sub("", unicodedata.normalize("NFC", text.strip()))


@functools.lru_cache(maxsize=100_000)
def readings(text: str) -> tuple[float, float, str]:
    """The number if decimals follow a point, and if a comma, or NaN; and a format such as ${}."""
    match = _AFFIXED.fullmatch(tidy(text).replace("\N{MINUS SIGN}", "-"))
    sign, before, digits, after = match.groups() if match else [""] * 4
    found = [math.nan, math.nan]
    for index, (mark, pattern) in enumerate(_WITH_MARK.items()):
        plain = re.sub(rf"[^-+\deE{mark}]", "", digits).replace(",", ".")
        with contextlib.suppress(ValueError):
            found[index] = float(sign + plain) if pattern.fullmatch(digits) else math.nan
    return found[0], found[1], before + "{}" + after


def value_of(text: str) -> Value:
    """A number by either reading, 0 or 1 for a truth value, NaN if missing, or else the word."""
    numbers = [x for x in readings(text)[:2] if not math.isnan(x)]
    return numbers[0] if numbers else math.nan if tidy(text) in MISSING else truth(tidy(text))


def is_word(text: str) -> bool:
    return isinstance(value_of(text), str)


def truth(value: Value) -> Value:
    """0 or 1 for the words that mean these, and anything else as it is."""
    return BOOLEANS.get(value.lower(), value) if isinstance(value, str) else value


def without_case(value: Value) -> Value:
    """Male, male and MALE are one category. Aa and AA, or AaBbCc and AABBCC, may be genotypes."""
    cases = (str.lower, str.upper, str.capitalize, str.title)
    if not isinstance(value, str) or all(case(value) != value for case in cases):
        return value
    is_plain = value.lower() in BOOLEANS or len(set(filter(str.isalpha, value.lower()))) >= 3
    return value.lower() if is_plain else value
