"""Vectors that were written as text: a list, a JSON array, or what NumPy and PyTorch print."""

import re

_NUMBER = r"[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d+)?"
#: What Python prints around and among the numbers, besides brackets and commas.
DECORATION = r"(?:np\.\w+|array|tensor)\(|\b\w+=[^)]*"
_INSIDE = r"(?:[-+\d\s.,;eE]|nan|NaN|inf|None|null|np\.\w+\([^()]*\)|\],?\s*\[)*+"
_BRACKETED = (
    rf"(?:array\(|tensor\()?[\[({{]\[*+{_INSIDE}\]*[\])}}](?:(?:,\s+\w+=(?:[\w.:']+|\([\d, ]*\)|<\w+>))*\))?"
)
#: Without brackets it takes five numbers, since fewer may be one with grouped digits.
_SPACED, _WITH_COMMAS = (rf"{_NUMBER}(?:{mark}{_NUMBER}){{4,}}+" for mark in (" ", ", ?"))
_VECTOR = re.compile(
    rf"(?=.{{0,40}}?[,\s]|\[\]){_BRACKETED}|{_SPACED}|{_WITH_COMMAS}|{_NUMBER}(?:;{_NUMBER}){{4,}}"
)
_IN_A_LINE = re.compile(
    rf'(?:{_BRACKETED}|\[+[-+\d\s.,eE]*+\Z)|(?<=[\t;,"|]){_SPACED}(?![^\t;,"|\r\n])|(?<=[\t"]){_WITH_COMMAS}(?![^\t"\r\n])'
)


def is_vector(cell: str) -> bool:
    return _VECTOR.fullmatch(cell) is not None


def collapsed(text: str) -> str:
    """``text`` with a number in place of each vector, so that their own separators do not count."""
    return _IN_A_LINE.sub("0.12345678", text)
