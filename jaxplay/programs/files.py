"""Reads programs from files and folders."""

import codecs
import io
import tokenize
from concurrent.futures import ThreadPoolExecutor

from etils import epath

from jaxplay.errors import UserError
from jaxplay.folders import files_under
from jaxplay.workdir import Workdir


def read_programs(folder: str, setting: str = "programs") -> dict[str, str]:
    """Every `.py` file under `folder`, by its path from there. A run's workdir stands for its archive of programs."""
    root = epath.Path(folder).expanduser()
    if (root / "config.json").exists() and (root / "programs").is_dir():
        Workdir(root).check_format()
        root /= "programs"
    paths = files_under(root) if root.is_dir() else []
    found = {str(path).removeprefix(f"{root}/"): path for path in paths if path.suffix == ".py"}
    names = sorted(name for name in found if not any(part.startswith((".", "__")) for part in name.split("/")))
    if not names:
        raise UserError(f"{setting} names {folder}, which is not a folder with .py files.")
    with ThreadPoolExecutor(32) as pool:  # A bucket takes its time over each file.
        return dict(zip(names, pool.map(read_program, (found[name] for name in names)), strict=True))


def read_program(path: epath.PathLike) -> str:
    """The text of a source file: in UTF-8, the encoding that it declares or, with a byte-order mark, UTF-16."""
    try:
        data = epath.Path(path).read_bytes()
        return data.decode(_encoding(data))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from error


def _encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    try:
        encoding = tokenize.detect_encoding(io.BytesIO(data).readline)[0]
        "".encode(encoding)  # Some codecs, such as "hex", are not for text.
    except (SyntaxError, LookupError):
        return "utf-8-sig"
    return encoding
