"""Limits on what a file may ask for. They are checked before the memory is taken."""

from pllkit.io._request import ContentError

MAX_BYTES = 4 << 30
MAX_VALUES = MAX_BYTES // 8
SMALL_MATRIX = 1 << 25  # values that a file may ask for however little it holds
MAX_COLUMNS = 100_000
MAX_CLASSES = 100_000
MAX_DEPTH = 32
_ALWAYS_UNPACKED = 256 << 20
_MAX_RATIO = 200
_ALWAYS_BLANK = 1 << 22
_CELLS_A_VALUE = 200


def unpack_allowance(packed: int) -> int:
    """The number of bytes that a file of ``packed`` bytes may unpack to."""
    return min(MAX_BYTES, max(_ALWAYS_UNPACKED, _MAX_RATIO * packed))


def check_unpacked(unpacked: int, packed: int) -> None:
    if unpacked > unpack_allowance(packed):
        raise ContentError(
            f"it unpacks to more than the limit of {unpack_allowance(packed) >> 20:,} MiB for a file of {packed:,}"
            " bytes. If it is real data, split it or save it without compression."
        )


def check_limit(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise ContentError(f"it holds {count:,} {what}, above the limit of {limit:,}.")


def is_mostly_blank(rows: int, columns: int, filled: int) -> bool:
    return rows * columns > max(_ALWAYS_BLANK, _CELLS_A_VALUE * filled)


def check_filled(rows: int, columns: int, filled: int) -> None:
    """Refuse a table that is large only because of its blanks, since a small file can ask for any number of them."""
    if is_mostly_blank(rows, columns, filled):
        raise ContentError(
            f"its {rows:,} rows spread {filled:,} values over {columns:,} columns, which would be nearly all blank."
            " Give the rows the same columns."
        )


def too_deep(where: str) -> ContentError:
    return ContentError(f"{where} is nested deeper than the limit of {MAX_DEPTH} levels.")
