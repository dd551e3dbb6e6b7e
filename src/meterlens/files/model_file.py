"""model.npz: plain arrays and a JSON header. It holds no pickle, so opening one runs no code."""

import json
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar
from zipfile import BadZipFile

import numpy as np
from numpy.typing import NDArray

from meterlens.problems import InputError, MeterlensError

FILE_NAME = "model.npz"
FORMAT_VERSION = 1

Model = TypeVar("Model")


@dataclass(frozen=True)
class ModelFile:
    kind: str  # the command that makes it: "segment", "value train" or "outage train"
    header: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]

    def save(self, path: Path) -> None:
        header = json.dumps({**self.header, "kind": self.kind, "format_version": FORMAT_VERSION})
        np.savez_compressed(path, allow_pickle=False, header=np.array(header), **self.arrays)


def load_model(source: str | PathLike[str], kind: str, rebuild: Callable[[ModelFile], Model]) -> Model:
    """Open a model file, or the output folder that holds one.

    `rebuild` raises KeyError, ValueError, TypeError or IndexError where the parts do not fit together.
    """
    path = Path(source) / FILE_NAME if Path(source).is_dir() else Path(source)
    remedy = f"Give the {FILE_NAME} that `meterlens {kind}` wrote."
    if not path.is_file():
        raise InputError(f"{path}: there is no such file. {remedy}")
    try:
        with np.load(path, allow_pickle=False) as archive:
            header = json.loads(str(archive["header"]))
            if header["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"{path}: a newer meterlens wrote this model (format version {header['format_version']}; "
                    f"this one reads up to {FORMAT_VERSION}). Upgrade meterlens."
                )
            if header["kind"] != kind:
                raise InputError(f"{path}: this is another kind of model, from `meterlens {header['kind']}`. {remedy}")
            return rebuild(ModelFile(kind, header, {name: archive[name] for name in archive if name != "header"}))
    except MeterlensError:
        raise
    except (OSError, EOFError, BadZipFile, zlib.error, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{path}: the file is damaged, or is not a meterlens model. {remedy}") from error
