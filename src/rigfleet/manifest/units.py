"""Numbers with units, each to its plain form, by the `format` that the schema gives its key.

Text that is not clearly of the format comes back as it is, for the schema to refuse.
"""

import re
from collections.abc import Callable
from fractions import Fraction

NUMBER = r"((?:0|[1-9][0-9]{0,11})(?:\.[0-9]{1,6})?)"
# As on vLLM's command line.
MULTIPLES = {"k": 1000, "K": 1024, "m": 1000**2, "M": 1024**2}
SECONDS = {"h": 3600, "m": 60, "s": 1}
TIME = re.compile(rf"{NUMBER}\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*")


def _tokens(text: str) -> int | str:
    found = re.fullmatch(rf"{NUMBER}\s*([kKmM])", text)
    count = Fraction(found[1]) * MULTIPLES[found[2]] if found else None
    return int(count) if count and count.denominator == 1 else text


def _watts(text: str) -> int | str:
    """nvidia-smi prints `280.00 W`."""
    found = re.fullmatch(r"([1-9][0-9]{0,5})(?:\.0{1,2})?\s*(?:w|watts?)?", text.lower())
    return int(found[1]) if found else text


def _duration(text: str) -> str:
    """In the largest unit that leaves a whole number, so that `1200` and `20m` are one value."""
    spelt = f"{text}s" if text.isdecimal() else text
    seconds = sum(Fraction(number) * SECONDS[unit[0]] for number, unit in TIME.findall(spelt))
    if TIME.sub("", spelt) or not seconds:
        return text
    whole = (f"{seconds // size}{unit}" for unit, size in SECONDS.items() if not seconds % size)
    return next(whole, text)


def _size(text: str) -> str:
    found = re.fullmatch(rf"{NUMBER}\s*([GM])I?B?", text.upper())
    return f"{found[1]}{found[2]}iB" if found else text


def _share(text: str) -> float | str:
    found = re.fullmatch(rf"{NUMBER}\s*%", text)
    return float(Fraction(found[1]) / 100) if found else text


def _percentage(text: str) -> str:
    return re.sub(r"^([0-9]+)\s%$", r"\1%", text)


FORMATS: dict[str, Callable[[str], object]] = {
    "tokens": _tokens,
    "watts": _watts,
    "span": _duration,
    "size": _size,
    "share": _share,
    "percentage": _percentage,
}
