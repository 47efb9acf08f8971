"""One refusal for whatever a library raises at a damaged file."""

from collections.abc import Iterator
from contextlib import contextmanager

from catmc.errors import InputError, MissingExtraError


@contextmanager
def refusing_damage(name: str) -> Iterator[None]:
    """Count any failure in the block as damage: a flipped bit can raise nearly anything."""
    try:
        yield
    except (InputError, MissingExtraError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{name} is cut short or damaged ({cause}). Export it again.") from error
