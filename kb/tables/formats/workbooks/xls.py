"""The number formats of the cells in an xls sheet. See Microsoft's [MS-XLS] and [MS-CFB]."""

from collections.abc import Iterator, Sequence
from itertools import islice
from struct import unpack, unpack_from

from kb.tables.formats.workbooks.number_formats import FormattedCell, formats_by_style

_START, _END, _SHEET, _FORMAT, _STYLE = 0x809, 0x0A, 0x85, 0x41E, 0xE0
_ONE_NUMBER, _MANY_NUMBERS = (0x203, 0x27E, 0x06), 0xBD
"""The records NUMBER, RK and FORMULA, and MULRK."""
_EXCEL_97 = 0x600
_LAST_SECTOR = 0xFFFFFFFA
_ENTRY_BYTES, _SMALL_SECTOR_BYTES, _SMALL_STREAM_BYTES = 128, 64, 4096


def formatted_cells(file: bytes, sheet: int) -> Iterator[FormattedCell]:
    stream = _workbook_stream(file)
    is_unicode = unpack_from("<H", stream, 4)[0] >= _EXCEL_97
    starts, numbers, codes = [], [], {}
    for kind, record in _records(stream, 0):
        if kind == _SHEET:
            starts.append(unpack_from("<I", record)[0])
        elif kind == _STYLE:
            numbers.append(unpack_from("<H", record, 2)[0])
        elif kind == _FORMAT:
            encoding = "utf-16-le" if is_unicode and record[4] & 1 else "latin-1"
            codes[unpack_from("<H", record)[0]] = record[5 if is_unicode else 3 :].decode(encoding, "replace")
    formats = formats_by_style(numbers, codes)
    for kind, record in _records(stream, starts[sheet]) if formats else ():
        if kind in _ONE_NUMBER or kind == _MANY_NUMBERS:
            row, first = unpack_from("<HH", record)
            places = range(4, len(record) - 2, 6) if kind == _MANY_NUMBERS else (4,)
            for column, place in enumerate(places, first):
                if found := formats.get(record[place] | record[place + 1] << 8):
                    yield row, column, found


def _records(stream: bytes, place: int) -> Iterator[tuple[int, bytes]]:
    """The records of the part that starts here, without those of the charts inside it."""
    depth = 0
    while place + 4 <= len(stream):
        kind, size = unpack_from("<HH", stream, place)
        place += 4 + size
        depth += (kind == _START) - (kind == _END)
        if not depth:
            return
        if depth == 1:
            yield kind, stream[place - size : place]


def _workbook_stream(file: bytes) -> bytes:
    """The file is a small file system, in which a table links each sector to the next."""
    size = 1 << unpack_from("<H", file, 30)[0]
    directory, _, _, small_table, _, more, more_count = unpack_from("<7I", file, 48)
    sectors, table_sectors = _split(file[size:], size), list(unpack_from("<109I", file, 76))
    for _ in range(min(more_count, len(sectors))):
        *listed, more = _numbers(sectors[more])
        table_sectors += listed
    table = _numbers(
        b"".join(sectors[each] for each in table_sectors[: len(sectors)] if each <= _LAST_SECTOR)
    )
    entries = _split(_linked(sectors, table, directory), _ENTRY_BYTES)
    names = [each[:64].decode("utf-16-le", "replace").partition("\0")[0].lower() for each in entries]
    first, length = unpack_from(
        "<II", entries[names.index("workbook" if "workbook" in names else "book")], 116
    )
    if length >= _SMALL_STREAM_BYTES:
        return _linked(sectors, table, first)
    small = _split(_linked(sectors, table, unpack_from("<I", entries[0], 116)[0]), _SMALL_SECTOR_BYTES)
    return _linked(small, _numbers(_linked(sectors, table, small_table)), first)


def _linked(sectors: Sequence[bytes], table: Sequence[int], first: int) -> bytes:
    def chain(number: int) -> Iterator[bytes]:
        while number <= _LAST_SECTOR:
            yield sectors[number]
            number = table[number]

    return b"".join(islice(chain(first), len(sectors)))  # In a damaged file, the links may form a circle.


def _split(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def _numbers(data: bytes) -> tuple[int, ...]:
    return unpack(f"<{len(data) // 4}I", data)
