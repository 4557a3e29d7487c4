"""Text files in the encodings that people save them in."""

import codecs
from pathlib import Path

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path) -> str:
    """Return a file's text with every line ending in `\\n`."""
    raw = path.read_bytes()
    encodings = [name for mark, name in _MARKS if raw.startswith(mark)][:1]
    if not encodings and raw[:2000].count(0) > len(raw[:2000]) / 4:
        encodings = ["utf-16-le" if raw[1:2000:2].count(0) > raw[:2000:2].count(0) else "utf-16-be"]
    for encoding in encodings or ["utf-8", "cp1252", "latin-1"]:
        try:
            text = raw.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            text = text.lstrip("\ufeff").rstrip("\x1a")
            return text.replace("\r\n", "\n").replace("\r", "\n")
    raise ValueError("it is not a text file in UTF-8, UTF-16 or Latin-1, nor .xlsx or .npy")
