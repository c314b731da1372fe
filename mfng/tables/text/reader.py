"""A text file or a sheet as a table."""

import collections
import csv
import gzip
import io
import itertools
import re
import zlib
from collections.abc import Iterable
from pathlib import Path

import clevercsv
from bs4 import UnicodeDammit

from mfng.errors import UserError
from mfng.progress import log
from mfng.tables.table import Table
from mfng.tables.text.header import read_records
from mfng.tables.text.layout import Records
from mfng.tables.text.numbers import is_word

_HEAD_LINES, _SNIFFED_LINES, _SNIFFED_CHARACTERS = 300, 50, 50_000


def _decode(path: Path) -> str:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as stream:
            text = UnicodeDammit(stream.read(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    except (gzip.BadGzipFile, EOFError, zlib.error):
        text = None
    if text is None or "\0" in text:
        raise UserError(f"{path} is not text. Save it as CSV, or as .xlsx, .npy, .npz or .mat.")
    return text


def _sniff(lines: list[str]) -> str:
    """Among the marks that part about the most lines alike. Commas, bars and spaces also turn up
    inside cells, so they must do better than the marks before them.
    """
    alike: dict[str, int] = {}
    for mark in "\t;|, ":
        counts = collections.Counter(line.count(mark) for line in lines if mark in line)
        count, best = max(counts.values(), default=0), max(alike.values(), default=0)
        alike[mark] = count * (count > best + (mark == " " and alike["\t"] > 1))
    offered = [x for x in alike if alike[x] >= max(max(alike.values()) - 1, len(lines) / 3, 1)]
    offered = [x for x in offered if x != "|" or x == offered[-1]]
    if len(offered) > 1:
        sample = "\n".join(lines[-max(_SNIFFED_CHARACTERS // len(lines[-1]), 2) :])
        dialect = clevercsv.Detector().detect(sample, delimiters=offered, method="consistency")
        offered = [dialect.delimiter] if dialect and dialect.delimiter else offered
    return offered[0] if offered else "\t"


def _separator(lines: list[str], path: Path) -> str:
    """Names such as New York, and numbers such as 1 234 or 1,5, may be one column or several."""
    lines = list(itertools.dropwhile(lambda x: x[0] == "#", lines)) or lines or [""]
    lines = [re.sub(" +", " ", re.sub('"[^"]*"', "_", x)) for x in lines]
    mark = _sniff(lines[-min(len(lines) // 2 + 10, _SNIFFED_LINES) :])  # titles come first
    first, *body = (line.split(mark) for line in lines[:_SNIFFED_LINES])
    cells = {x for row in body for x in row}
    is_wordy = mark == " " and all(map(is_word, cells))
    is_styled = is_word(lines[0]) and not any(map(is_word, lines[1:])) and cells - {"0", "1"}
    if mark in " ," and cells and (is_wordy or is_styled):
        if len(set(map(len, body[-10:]))) > 1 and (len(first) == 1 or mark == " "):
            return "\t"
        is_csv = path.suffix.lower() == ".csv" and "_" not in cells
        if len(first) == 1 or (mark == " " and is_csv):
            raise UserError(
                f"{path}: '{lines[1]}' may be one column or several. Use --separator ';' for one, "
                f"or --separator '{mark}' for several."
            )
    return mark


def _records(lines: Iterable[str], separator: str, path: Path) -> Records:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    above, line, is_top = list[str](), 0, True
    try:
        for record in reader:
            if separator == " " and record:  # one may end the line, or follow numpy.savetxt's #
                is_top = is_top and record[0] == "#"
                record = record[is_top and len(record) > 2 : None if record[-1] else -1]
            for cell in record if reader.line_num > line + 1 and len(above) > 1 else ():
                for first, *others in (x.split(separator) for x in cell.split("\n")[1:]):
                    if len(others) >= len(above) - 1 and (others[1:] or not is_word(first)):
                        raise csv.Error(f"a cell up to line {reader.line_num} swallows whole rows")
            above, line = record or above, reader.line_num
            yield line, record
    except csv.Error as error:
        raise UserError(f"{path} is not a table ({error}). Look for an unclosed quote.") from None


def read_text(
    path: Path, header: bool | None, separator: str | None, decimal: str | None, transpose: bool
) -> Table:
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(_decode(path).encode()), "utf-8")
    head = list(itertools.islice(lines, _HEAD_LINES))
    lines, head = itertools.chain(head, lines), [x.strip(" \n") for x in head if x.strip()]
    is_bits = len(set(map(len, head[1:]))) == 1 and re.fullmatch("[01]+", "".join(head[1:]))
    if not separator and is_bits and re.search("(?m)^0..|.{16}", "\n".join(head[1:])):
        log.warning("%s: each digit is a column. If it is not, use --separator ';'", path)
        separator, lines = ",", (re.sub(r"(?<=\d)(?=\d)", ",", line) for line in lines)
    separator = separator or _separator(head, path)
    records = _records(lines, separator, path)
    return read_records(records, str(path), header, transpose, separator=separator, decimal=decimal)
