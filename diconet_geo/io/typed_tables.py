"""Tables whose cells have types: workbooks, Parquet and NumPy arrays."""

import io
import zipfile
from contextlib import suppress
from tokenize import TokenError
from typing import Any

import numpy as np
import pandas as pd

from .source import DAMAGED, Source
from .table import HEAD, UNCOMPUTED, Table, padded


def read_workbook(source: Source) -> Table:
    """Return the first sheet with data. A formula that has no stored value stays as its text."""
    # pandas would read through openpyxl too, but cannot tell such a formula from an empty cell.
    from openpyxl import load_workbook
    from openpyxl.cell.read_only import EMPTY_CELL

    rows: dict[int, list[Any]] = {}
    limits, content = source.limits, source.content
    try:
        members = zipfile.ZipFile(io.BytesIO(content)).infolist()
        limits.enforce("bytes", sum(member.file_size for member in members))
        sheets = load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets
        for place, sheet in enumerate(sheets):  # noqa: B007
            sheet.reset_dimensions()  # some writers state them wrongly
            valueless = set()
            for line, cells in enumerate(sheet.iter_rows(), 1):
                if any(cell.value is not None and str(cell.value).strip() for cell in cells):
                    rows[line] = [cell.value for cell in cells]
                    limits.enforce(source.row_limit, len(rows) - HEAD)
                stored = (cell for cell in cells if cell is not EMPTY_CELL and cell.value is None)
                valueless |= {cell.coordinate for cell in stored if cell.data_type == "n"}
            if rows:
                break
        if rows and valueless:
            sheet = load_workbook(io.BytesIO(content), read_only=True).worksheets[place]
            sheet.reset_dimensions()
            for cell in (cell for cells in sheet.iter_rows() for cell in cells):
                if cell.data_type == "f" and cell.coordinate in valueless:
                    row = rows.setdefault(cell.row, [])
                    row += [None] * (cell.column - len(row))
                    row[cell.column - 1] = UNCOMPUTED
    except (*DAMAGED, KeyError, SyntaxError) as error:
        raise ValueError(f"it is not a readable .xlsx workbook ({error})") from None
    table = Table(padded(list(rows.values()), list(rows)).sort_index(), unit="line")
    table.notes += [f"read only the sheet {sheet.title!r}"] if len(sheets) > 1 else []
    return table


def read_parquet(source: Source) -> Table:
    try:
        with suppress(ImportError):
            from pyarrow.parquet import read_metadata

            size = read_metadata(io.BytesIO(source.content))
            source.limits.enforce(source.row_limit, size.num_rows)
            groups = map(size.row_group, range(size.num_row_groups))
            source.limits.enforce("bytes", sum(group.total_byte_size for group in groups))
        frame = pd.read_parquet(io.BytesIO(source.content))
    except ImportError:
        raise ValueError("it is Parquet, which needs `pip install pyarrow`") from None
    except OSError as error:
        raise ValueError(f"it is not readable Parquet ({error})") from None
    return Table.named(frame.reset_index() if any(frame.index.names) else frame)


def read_array(source: Source) -> Table:
    try:
        file: Any = source.path if source.is_plain else io.BytesIO(source.content)
        array = np.load(file, mmap_mode="r" if source.is_plain else None, allow_pickle=False)
    except (*DAMAGED, ValueError, OverflowError, MemoryError, SyntaxError, TokenError) as error:
        raise ValueError(f"it is not a readable .npy array of numbers ({error})") from None
    is_array = isinstance(array, np.ndarray)
    if not is_array or array.ndim not in (1, 2) or array.dtype.kind not in "biuf":
        found = f"{array.dtype} {list(array.shape)}" if is_array else "an archive"
        raise ValueError(f"it must hold numbers of shape [n] or [n, d], found {found}")
    source.limits.enforce(source.row_limit, len(array))
    wide = {"f": np.float64, "u": np.uint64}.get(array.dtype.kind, np.int64)
    return Table(pd.DataFrame(np.array(array, wide), range(1, len(array) + 1), copy=False), False)
