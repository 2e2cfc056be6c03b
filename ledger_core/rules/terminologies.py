"""Diseases (ICD-10) and regions (ISO 3166-1). What cannot be placed matches nothing."""

import re

# Studies commit to this number, because a new member of the EU changes what "EU" covers.
TERMINOLOGIES_VERSION = 1

_EU = frozenset(
    re.findall("..", "ATBEBGCYCZDEDKEEESFIFRGRHRHUIEITLTLULVMTNLPLPTROSESISK"),
)
_GROUPS = {"EU": _EU, "EEA": _EU | {"IS", "LI", "NO"}}

_DISEASE = re.compile(r"([A-Z][0-9]{2})(?:\.?([0-9]{1,4}))?")
_BLOCK = re.compile(r"([A-Z][0-9]{2})-([A-Z][0-9]{2})")


def _place(code: str) -> tuple[str, str] | None:
    """The first and last code of a disease or a block, without the point."""
    if match := _DISEASE.fullmatch(code):
        return (match[1] + (match[2] or ""),) * 2
    if (match := _BLOCK.fullmatch(code)) and match[1] <= match[2]:
        return match[1], match[2]
    return None


def is_disease(code: str) -> bool:
    return _place(code) is not None


def lies_under(disease: str, consented: str) -> bool:
    inner, outer = _place(disease), _place(consented)
    if inner is None or outer is None:
        return False
    return all(outer[0] <= end and end[: len(outer[1])] <= outer[1] for end in inner)


def is_region(code: str) -> bool:
    return code in _GROUPS or re.fullmatch("[A-Z]{2}", code) is not None


def countries_of(regions: tuple[str, ...]) -> frozenset[str]:
    return frozenset().union(*(_GROUPS.get(region, [region]) for region in regions))
