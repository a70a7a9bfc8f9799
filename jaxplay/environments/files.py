"""Reads programs from files and folders."""

import json
from concurrent.futures import ThreadPoolExecutor

from etils import epath

from jaxplay.data.scanning import note_contents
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
        programs = dict(zip(names, pool.map(read_program, (found[name] for name in names)), strict=True))
    note_contents(folder, map(str.encode, programs.values()))
    return programs


def read_program(path: epath.PathLike) -> str:
    try:
        data = epath.Path(path).read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror or error}.") from error
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: the text is not UTF-8. Save the file as UTF-8.") from error
