"""Readers for the fields of a policy's JSON, which check them and respell them as the server does."""

from collections.abc import Callable, Mapping
from typing import Any

from deployer.local.kusto.errors import KustoError
from deployer.local.kusto.reader import lower_keys
from deployer.local.kusto.scalars import coerce, length_of

REQUIRED, OMITTED = object(), object()  # defaults: the field must be given; it is left out unless given
Convert = Callable[[Any], Any]  # gives None for a value that it cannot take
Fields = Mapping[str, tuple[Convert, Any]]


def _scalar(kind: str) -> Convert:
    return lambda value: coerce(value, kind)


flag, whole, real, period, text = map(_scalar, ("bool", "long", "real", "timespan", "string"))


def moment(value: Any) -> str | None:
    stamped = coerce(value, "datetime")
    return stamped and str(stamped).removesuffix("Z").removesuffix(".0000000")


def choice(*names: str) -> Convert:
    """An enumeration, given by name in any case or by number."""
    spellings = {name.lower(): name for name in names} | {
        str(number): name for number, name in enumerate(names)
    }
    return lambda value: spellings.get(str(value).lower())


def within(convert: Convert, least: Any, most: Any) -> Convert:
    size: Convert = length_of if convert is period else int

    def read(value: Any) -> Any:
        value = convert(value)
        return value if value is not None and size(least) <= size(value) <= size(most) else None

    return read


def record(fields: Fields) -> Convert:
    """An object with its defaults filled in. Fields that the server does not know are dropped in silence."""

    def read(value: Any) -> dict[str, Any]:
        given, result = lower_keys(value), {}
        for name, (convert, default) in fields.items():
            if given.get(name.lower()) is not None:
                result[name] = convert(given[name.lower()])
                if result[name] is None:
                    raise KustoError(
                        f"Invalid policy: the value of '{name}' is not valid or is out of range."
                    )
            elif default is REQUIRED:
                raise KustoError(f"Invalid policy: '{name}' is required.")
            elif default is not OMITTED:
                result[name] = default
        return result

    return read


def each(convert: Convert) -> Convert:
    return lambda value: [convert(item) for item in value] if isinstance(value, list) else None
