"""Telling a file's format: by `--format`, by its signature, or else by its suffix."""

import re
from typing import NamedTuple

from .source import Source


class Format(NamedTuple):
    """`signature` matches the start of a file, and `name` is what `--format` takes."""

    title: str
    name: str | None = None
    suffixes: str = ""
    signature: str | None = None


_REMARKS = r"\s*+(?:(?:[#%]|//|/\*).*+\s*+)*+"
_ANY_LINES = r"(?:.*+\n)*?[ \t]*+"
_XML = r"\s*+(?:<[?!][^>]*+>\s*+)*+"
_MARKUP = r"(?i)\s*<(\?xml|!doctype|html|table)"
_JSON = r'\s*(\{\s*"|\[\s*([\[{"]|[-+.\de]+\s*,))'
_DOT = r"(strict )?(di)?graph\b[^{\n]*\s*\{(?![}'])"
_SCOTCH = r"\s*0\s*\n\d+[ \t]+\d+\s*\n[01][ \t]+[01]{3}\s"
_TSPLIB_SECTION = r"(?:NODE_COORD|EDGE_WEIGHT|EDGE_DATA|TOUR)_SECTION\b"
_OTHER_PROBLEM = r"p (?:w?cnf|sp|max|min|asn|mat|tw|tdp?|ds|hs|cep|ocr) +\d+ +\d+"

#: In the order in which signatures are tried. A format with no name is not read.
FORMATS = (
    Format("a NumPy array", "npy", ".npy", "NUMPY[\x01-\x03]"),
    Format("a Parquet table", "parquet", ".parquet .pq", "PAR1\x15"),
    Format("an Excel workbook", "xlsx", ".xlsx .xlsm", "PK\x03\x04(?s:.*)xl/"),
    Format("a Matrix Market matrix", "mtx", ".mtx", r"\s*%%?MatrixMarket"),
    Format("GraphML", "graphml", ".graphml", _XML + "<graphml"),
    Format("a GEXF graph", "gexf", ".gexf", _XML + "<gexf"),
    Format("a GML graph", "gml", ".gml", _REMARKS + r"(?:(?:Creator|Version).*\s*)*graph\s*\["),
    Format("a Pajek graph", "pajek", ".paj .pajek", _REMARKS + r"(?i:\*(?:vertices|network))\s"),
    Format("a LEDA graph", "leda", ".leda .gw .lgr", _REMARKS + r"LEDA\.GRAPH"),
    Format("graph6 or sparse6", "graph6", ".g6 .s6 .graph6 .sparse6", ">>(?:graph|sparse)6<<"),
    Format("an adjacency list", "adjlist", ".adjlist .multiline_adjlist", r"#.*\n+# GMT "),
    Format("JSON", "json", ".json .geojson .jsonl .ndjson", _JSON),
    Format("a TSPLIB file", "tsplib", "", r"(?=\s*[A-Z_]+[\s:])" + _ANY_LINES + _TSPLIB_SECTION),
    Format("binary DIMACS", "dimacs-binary", ".b"),
    Format("a DIMACS graph", "dimacs", "", _ANY_LINES + r"(?i:p[ \t]+(?:edges?|col|clq))[ \t]+\d"),
    Format("a METIS graph", "metis", ".metis"),
    Format("an hMETIS hypergraph", "hmetis", ".hgr .hmetis"),
    Format("a Toronto list of students", "stu", ".stu"),
    Format("an edge list", "edgelist"),
    Format("an adjacency matrix", "adjacency"),
    Format("delimited text", "csv"),
    Format(
        "a QUBO, which the task qubo takes",
        None,
        ".qubo",
        _ANY_LINES + r"(?:p[ \t]+qubo\b|# *vartype *=)",
    ),
    Format("a Scotch graph (`gcv -is -oc` makes a METIS file of it)", None, ".grf", _SCOTCH),
    Format("a DIMACS file of another problem", None, ".cnf", _ANY_LINES + _OTHER_PROBLEM),
    Format("Graphviz DOT", None, ".dot .gv", _REMARKS + _DOT),
    Format("XML or HTML", None, ".xml .html .htm .kml .gpx", _MARKUP),
    Format("a LaTeX table", None, ".tex", r"\s*\\begin\{"),
    Format("a UCINET DL graph", None, ".dl", r"(?i)\s*dl[\s,]+n\s*="),
    Format("a GDF graph", None, ".gdf", r"\s*nodedef>"),
    Format("a VNA graph", None, ".vna", r"(?i)\s*\*(node|tie) data"),
    Format("an ARFF data set", None, ".arff", _REMARKS + "(?i:@relation)"),
    Format("a 3D mesh", None, ".ply .off .obj .stl", r"ply\n+format |OFF\n+\d+ \d+ \d+"),
    Format("a list of solved tours (x y ... output tour)", None, "", r"[-+.\de ]+ output \d"),
    Format("Trivial Graph Format", None, ".tgf"),
    Format("an LGL graph", None, ".lgl"),
    Format("a SIF graph", None, ".sif"),
    Format("a Harwell-Boeing matrix", None, ".hb .rb .rsa .rua .psa"),
    Format("a Toronto list of exam sizes, whose clashes are in the .stu file", None, ".crs"),
    Format("YAML", None, ".yaml .yml"),
    Format("a spreadsheet of another kind than .xlsx", None, ".xls .xlsb .ods .numbers"),
    Format("a pickle, which could run code", None, ".pkl .pickle .gpickle .pt .pth"),
    Format("an Arrow, ORC or HDF5 file", None, ".feather .arrow .orc .h5 .hdf5", "ARROW1|HDF\n"),
    Format("a MATLAB, R, SPSS or Stata file", None, ".mat .rds .rdata .sav .dta"),
    Format("a shapefile or a database", None, ".shp .gpkg .sqlite .db", "SQLite format"),
    Format("an archive other than .gz, .bz2, .xz or .zip", None, ".npz .tar .tgz .7z .zst"),
)


#: Text with these suffixes is a table or an edge list, however it is laid out.
_TABLE_SUFFIXES = ".csv .tsv .tab .psv .txt .text .dat .data .edges .edgelist .el .wel .ncol"
#: The start of these may look like another format's.
_MISLEADING = ".b .tar .xlsb .g6 .graph6"
_NAMED = {each.name: each for each in FORMATS if each.name}
_ALIASES = {"tsv": "csv", "jsonl": "json", "geojson": "json"}


def format_of(source: Source) -> Format:
    """Return the format to read `source` in; any text that is not known is delimited."""
    if asked := source.options.format:
        if (asked := _ALIASES.get(asked, asked)) not in _NAMED:
            raise ValueError(f"there is no format {asked!r}, only: {', '.join(sorted(_NAMED))}")
        return _NAMED[asked]
    found = [each for each in FORMATS if source.suffix in each.suffixes.split()]
    if source.suffix not in _MISLEADING.split():
        found[:0] = [f for f in FORMATS if f.signature and re.match(f.signature, source.opening)]
    if found and found[0].name is None:
        raise ValueError(f"it is {found[0].title}; that format is not read (see --format)")
    return found[0] if found else _NAMED["csv"]


def require_table_suffix(source: Source, doubt: str) -> None:
    """Refuse to guess at a layout, where neither the suffix nor the user vouches for a table."""
    options = source.options
    is_vouched_for = options.format or options.columns or options.header is not None
    if source.suffix not in ["", *_TABLE_SUFFIXES.split()] and not is_vouched_for:
        raise ValueError(
            f"{source.suffix} is no known suffix, and {doubt}; name the format, as with "
            "--format edgelist if every row is two vertices and perhaps a weight"
        )
