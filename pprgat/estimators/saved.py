"""The saved model: a folder with ``model.json`` and the safetensors file that it names. Nothing is pickled."""

import codecs
import hashlib
import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pprcore._helpers.files import atomic_path

FORMAT, VERSION, MANIFEST = "pprgat.NodeClassifier", 2, "model.json"
WEIGHTS = r"^weights-[0-9a-f]{16}\.safetensors$"
Part = TypeVar("Part", bound=BaseModel)


class _Shared(BaseModel):
    """No field has a default, so a later release cannot read an old model differently."""

    model_config = ConfigDict(strict=True)

    classes: list[str] | list[int] | list[bool]
    multi_label: bool
    #: None for a model without features.
    features: int | None = Field(ge=1)
    #: The constructor's arguments.
    parameters: dict[str, Any]
    history: list[dict[str, float]]
    #: How the command line read the files.
    metadata: dict[str, Any]


class Manifest(_Shared):
    fitted: dict[str, Any]


class Manifest1(_Shared):
    #: For a model without features, the ids of the labelled nodes.
    seed_ids: list[str] | None
    recipe: dict[str, Any]


class _Version(BaseModel):
    format: Literal["pprgat.NodeClassifier"]
    version: int = Field(ge=1)


class _Weights(_Version):
    weights: str = Field(pattern=WEIGHTS)


def check_destination(folder: Path) -> None:
    """Refuse to replace what is not a model of ours."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, and a model is saved as a folder")
    if (folder / MANIFEST).exists() and FORMAT.encode() not in (folder / MANIFEST).read_bytes():
        raise FileExistsError(f"{folder / MANIFEST} is not a pprgat model, and would be replaced")


def write(folder: Path, manifest: Manifest, arrays: dict[str, np.ndarray]) -> None:
    """The weights are named by their content, so replacing the manifest is the one step that switches models."""
    check_destination(folder)
    content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    name, earlier = _name_of(content), None
    document = {"format": FORMAT, "version": VERSION, "weights": name, **manifest.model_dump()}
    text = json.dumps(document, indent=1, allow_nan=False, default=np.generic.item)
    with suppress(OSError, ValidationError):
        earlier = _Weights.model_validate_json((folder / MANIFEST).read_bytes()).weights
    with atomic_path(folder / name) as draft:
        draft.write_bytes(content)
    with atomic_path(folder / MANIFEST) as draft:
        draft.write_text(text + "\n", encoding="utf-8")
    if earlier not in (None, name):
        (folder / str(earlier)).unlink(missing_ok=True)


def read(folder: Path) -> tuple[Manifest | Manifest1, dict[str, np.ndarray]]:
    path = folder / MANIFEST
    if not path.is_file():
        raise FileNotFoundError(f"{folder} is not a saved model: it has no {MANIFEST}")
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    version = _parse(_Version, text, path).version
    if version > VERSION:
        raise ValueError(f"{path} has format version {version}, and this release reads up to {VERSION}: upgrade pprgat")
    weights = folder / _parse(_Weights, text, path).weights
    manifest = _parse(Manifest, text, path) if version > 1 else _parse(Manifest1, text, path)
    content = weights.read_bytes()
    if _name_of(content) != weights.name:
        raise ValueError(f"{weights} is damaged: its content does not match the checksum in its name")
    return manifest, safetensors.numpy.load(content)


def _parse(kind: type[Part], text: bytes, path: Path) -> Part:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{path} is damaged: {': '.join(map(str, (*problem['loc'][:1], problem['msg'])))}") from None


def _name_of(content: bytes) -> str:
    return f"weights-{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
