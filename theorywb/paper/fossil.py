"""The slides' fossil data, which are not ours to distribute: reading a copy, and fetching the published one.

They are from Bralower, Fullagar, Paull, Dwyer and Leckie (1997), as published in the R package SemiPar (GPL ≥ 2).
"""

from hashlib import sha256
from http.client import HTTPException
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import urlopen

from theorywb.base.errors import InputError, NoAnswerError
from theorywb.data.columns import Data, read_data

HOME = "https://CRAN.R-project.org/package=SemiPar"
_URL = "https://raw.githubusercontent.com/cran/SemiPar/85280c37a01d525e516a7f66545f097ac43ed128/data/fossil.txt.gz"
_SHA256 = "c472815273afa3f3ea6313cd1ccd4aafbec9554554b410d6afacaaf3c1f743ff"
_SECONDS, _MOST_BYTES, _ROWS = 30, 10**6, 106


def read_fossil(file: str | Path) -> Data:
    data = read_data(file, "strontium.ratio", ["age"])
    if len(data.y) != _ROWS:
        raise InputError(f"{file} has {len(data.y)} rows, but the fossil data have {_ROWS}. For other data, use fit.")
    return data


def download_fossil() -> Data:
    """The published file, from CRAN's mirror on GitHub. No copy is kept."""
    instead = f"Get data/fossil.txt.gz from {HOME} and give it with --fossil FILE."
    try:
        with urlopen(_URL, timeout=_SECONDS) as response:
            content = response.read(_MOST_BYTES)
    except (OSError, HTTPException) as error:
        raise NoAnswerError(f"Cannot download {_URL}: {error}. {instead}") from error
    if (found := sha256(content).hexdigest()) != _SHA256:
        raise NoAnswerError(f"{_URL} is not the published file: its SHA-256 is {found}, not {_SHA256}. {instead}")
    with TemporaryDirectory() as folder:
        file = Path(folder, "fossil.txt.gz")
        file.write_bytes(content)
        return read_fossil(file)
