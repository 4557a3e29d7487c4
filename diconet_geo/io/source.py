"""A file's bytes and text: from a path or a pipe, unpacked, and held to the limits as they come."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from .records import ReadOptions, Row

STANDARD_INPUT = Path("-")
#: What the unpackers raise for a damaged file.
DAMAGED = (EOFError, OSError, NotImplementedError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_BLOCK = 1 << 18
#: A signature is looked for in the first block, or else in this much of a longer first line.
_LONGEST_HEAD = 4 * _BLOCK
_UNPACKERS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh\d1AY": bz2, rb"\xfd7zXZ": lzma}
_PACKED = (".gz", ".bz2", ".xz")
_FILLED_LINE = re.compile(rb"\n[^#%/\n\w]*\w")
#: Reading stops at this many lines per row allowed, plus the spare ones: an edge may be listed in
#: both directions, and a cell or a title may take up lines.
_LINES_PER_ROW, _SPARE_LINES = 2, 1000


class Source:
    """A file that is read as far as it is asked for. `suffix` is that of what it unpacks to."""

    def __init__(self, path: Path, options: ReadOptions) -> None:
        self.path, self.suffix = path, path.suffix.lower()
        self.options, self.limits = options, options.limits
        #: Whether the size on disk says how much there is to read.
        self.is_plain = path != STANDARD_INPUT and path.is_file()
        #: The limit that rows count against, and whether the format has one row a line.
        self.row_limit, self.has_lines = "elements", False
        self._blocks = self._read()
        self.head = next(self._blocks, b"")
        while b"\n" not in self.head[-_BLOCK:] and len(self.head) < _LONGEST_HEAD:
            if not (block := next(self._blocks, b"")):
                break
            self.head += block

    @classmethod
    def of(cls, path: Path, options: ReadOptions) -> "Source":
        """Return the source for `path`. A pipe can be read only once, so its source is kept."""
        if path != STANDARD_INPUT and path.is_file():
            return cls(path, options)
        if path not in options.pipes:
            options.pipes[path] = cls(path, options)
        return options.pipes[path]

    @cached_property
    def opening(self) -> str:
        """The ASCII in the first block, where formats have their signatures."""
        return self.head.replace(b"\0", b"").decode("ascii", "ignore").replace("\r", "\n")

    @cached_property
    def content(self) -> bytes:
        # No line is shorter than two bytes, so the rows of most files need no counting.
        harmless = 2 * _LINES_PER_ROW * getattr(self.limits, self.row_limit)
        is_small = self.is_plain and self.path.stat().st_size <= harmless
        whole = self.path.read_bytes() if is_small else self._counted(harmless)
        return whole.rstrip(b"\x1a") if self.head.isascii() else whole

    @cached_property
    def encoding(self) -> str:
        from chardet import EncodingEra, detect  # only files need it

        length = _BLOCK if self.content.isascii() else len(self.content)
        found = partial(detect, encoding_era=EncodingEra.MODERN_WEB, max_bytes=length)
        if not (name := self.options.encoding or found(self.content)["encoding"]):
            raise ValueError("it is not text, nor a known format; if it is text, pass --encoding")
        return "utf-8" if name == "ascii" else codecs.lookup(name).name

    @cached_property
    def utf8(self) -> bytes:
        """The text as UTF-8, without a byte order mark or lines that end in a lone return."""
        data = self.content
        if not (self.encoding == "utf-8" and data.isascii()):
            try:
                data = data.decode(self.encoding).lstrip("\ufeff").rstrip("\x1a").encode()
            except UnicodeError as error:
                raise ValueError(f"{error}; name its encoding with --encoding") from None
        if b"\0" in data:
            raise ValueError(f"it is not text in {self.encoding}: it holds zero bytes")
        return re.sub(rb"\r(?!\n)", b"\n", data) if b"\r" in data else data

    @property
    def text(self) -> str:
        """The text, with every line ending in `\\n`."""
        return self.utf8.decode().replace("\r\n", "\n")

    def lines(self, comments: str) -> list[Row]:
        """Return the words of each line that does not start with one of the `comments` marks."""
        lines = enumerate(map(str.split, self.text.split("\n")), 1)
        return [(line, words) for line, words in lines if not (words and words[0][0] in comments)]

    @property
    def notes(self) -> list[str]:
        """The encoding, if text was read in another one than UTF-8."""
        is_other = "encoding" in vars(self) and not self.encoding.startswith("utf-8")
        return [f"encoding {self.encoding} (--encoding names another)"] if is_other else []

    def __enter__(self) -> "Source":
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        """A misjudged encoding may be the cause of any complaint about the text."""
        if type(error) is ValueError and self.notes:
            raise ValueError(f"{error}; read in the {self.notes[0]}") from None

    def _counted(self, harmless: int) -> bytes:
        """Return the content, whose rows are counted past the first `harmless` bytes."""
        whole, rows = io.BytesIO(), 0
        for block in chain([self.head], self._blocks):
            whole.write(block)
            if not self.is_plain:
                self.limits.enforce("bytes", whole.tell())
            if self.has_lines and whole.tell() > harmless:
                rows += len(_FILLED_LINE.findall(block))
                self.limits.enforce(self.row_limit, (rows - _SPARE_LINES) // _LINES_PER_ROW)
        return whole.getvalue()

    def _read(self) -> Iterator[bytes]:
        opened: Any = sys.stdin.buffer if self.path == STANDARD_INPUT else self.path.open("rb")
        try:
            with io.BufferedReader(opened) as packed, self._unpacked(packed) as stream:
                yield from iter(partial(stream.read, _BLOCK), b"")
        except DAMAGED as error:
            raise ValueError(f"it cannot be read to its end: {error}") from None

    def _unpacked(self, stream: io.BufferedReader) -> Any:
        if self.suffix == ".zip":
            archive = zipfile.ZipFile(stream)
            members = [m for m in archive.infolist() if not re.search("/$|^__MACOSX", m.filename)]
            if len(members) != 1 or members[0].flag_bits & 1:
                raise ValueError(f"it is a zip of {len(members)} files, or locked; unpack it")
            self.is_plain, self.suffix = False, Path(members[0].filename).suffix.lower()
            return archive.open(members[0])
        if self.suffix in _PACKED:
            self.suffix = Path(self.path.stem).suffix.lower()
        for signature, library in _UNPACKERS.items():
            if re.match(signature, stream.peek(len(signature))):
                self.is_plain = False
                return library.open(stream)
        return stream


def read_text(path: Path, options: ReadOptions | None = None) -> str:
    """Return a file's text with every line ending in `\\n`."""
    return Source.of(path, options or ReadOptions()).text
