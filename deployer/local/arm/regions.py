"""The two spellings of a region: `westus2` and `West US 2`."""

import re

from deployer.local.messages import bad_request

# Words, not whole names, so that a new region in a known country is accepted.
_WORDS = {
    word.lower(): word
    for word in re.findall(
        r"\w+",
        """Southeast Northeast Southwest Northwest North South East West Central US UK UAE EUAP Africa Asia
        Australia Austria Belgium Brazil Canada Chile China Denmark Europe Finland France Germany Greece India
        Indonesia Israel Italy Japan Jio Korea Malaysia Mexico New Zealand Norway Poland Qatar Saudi Arabia
        Spain Sweden Switzerland Taiwan 2 3 4 5""",
    )
}
_WORD = re.compile("|".join(_WORDS))


def short_name(location: object, code: str) -> str:
    """Refuses, with `code`, what is not the name of a region."""
    short = str(location).replace(" ", "").lower()
    if _WORD.sub("", short) or len(_WORD.findall(short)) < 2:
        raise bad_request(f"The provided location '{location}' is not available.", code)
    return short


def display_name(short: str) -> str:
    return " ".join(_WORDS[word] for word in _WORD.findall(short))
