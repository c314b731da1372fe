"""Excel workbooks and Parquet files."""

import zipfile
import zlib
from pathlib import Path

import pandas as pd

from mfng.errors import UserError, suggest
from mfng.tables.frames import as_texts
from mfng.tables.table import Table
from mfng.tables.text.header import read_records


def read_workbook(path: Path, key: str | None, header: bool | None, transpose: bool) -> Table:
    try:
        sheets = pd.read_excel(
            path, None, header=None, dtype=object, na_filter=False, engine="openpyxl"
        )
    except (zipfile.BadZipFile, zlib.error, SyntaxError, KeyError, ValueError, OSError):
        raise UserError(f"{path} is not a whole Excel workbook. Save it again as .xlsx.") from None
    sheets = {name: sheet for name, sheet in sheets.items() if not sheet.empty}
    if key is None and len(sheets) > 1:
        raise UserError(f"{path} has the sheets {', '.join(sheets)}. Name one with key (--key).")
    if key is not None and key not in sheets:
        raise UserError(f"{path} has no sheet '{key}' with data. {suggest(key, sheets)}")
    texts = next(iter(sheets.values()), pd.DataFrame()) if key is None else sheets[key]
    texts = as_texts(texts)
    records = enumerate(texts[:, (texts != "").any(axis=0)].tolist(), 1)
    return read_records(records, str(path), header, transpose, separator=",", decimal=".")


def read_parquet(path: Path) -> pd.DataFrame:
    try:
        return pd.read_parquet(path, engine="pyarrow")
    except (ValueError, OSError) as error:
        raise UserError(f"{path} is not a whole Parquet file ({error}). Save it again.") from None
