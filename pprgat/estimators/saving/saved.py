"""The saved model: a folder with ``model.json`` and the safetensors file that it names. Nothing is pickled."""

import codecs
import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from pprcore._helpers.files import sync
from pprgat.estimators.saving import folders
from pprgat.estimators.saving.origin import Origin
from pprgat.reading.sources import Note

VERSION, MANIFEST, PREDICTIONS = 2, "model.json", "predictions.csv"
WEIGHTS = r"^weights-[0-9a-f]{16}\.safetensors$"
Format = Literal["pprgat.NodeClassifier", "pprgat.NodeRegressor"]


class Validation(BaseModel):
    """A fitted estimator's ``validation_``: its score on the labels that chose and calibrated it."""

    #: A key of ``backends.common.metrics.METRICS``.
    metric: str
    score: float
    #: By the metric of the estimator's `score`: accuracy, micro-F1 or R².
    usual_score: float
    #: "validation", "cross-validation" or, with too few labels to hold any out, "training".
    scored_on: str
    nodes: int


class _Shared(BaseModel):
    """No field has a default, so a later release cannot read an old model differently."""

    model_config = ConfigDict(strict=True)

    format: Format
    #: Or a regressor's targets.
    classes: list[str] | list[int] | list[bool]
    multi_label: bool
    #: None for a model without features.
    features: int | None = Field(ge=1)
    #: The constructor's arguments.
    parameters: dict[str, Any]
    history: list[dict[str, float | None]]
    #: The user's. In format 1, also how the command line read the files.
    metadata: dict[str, Any]


class Manifest(_Shared):
    origin: Origin
    #: None if the model was first saved in format 1.
    validation: Validation | None
    trials: list[dict[str, Any]]
    fitted: dict[str, Any]


class _Manifest1(_Shared):
    #: For a model without features, the ids of the labelled nodes.
    seed_ids: list[str] | None
    recipe: dict[str, Any]


class _Version(BaseModel):
    format: Format
    version: int = Field(ge=1)


class _Files(_Version):
    weights: str = Field(pattern=WEIGHTS)
    #: The hash of each file that was saved with the model.
    extra: dict[str, str] = {}


def check_destination(folder: Path) -> None:
    """Refuse to replace what is not a model of ours."""
    if folder.exists() and not folder.is_dir():
        raise FileExistsError(f"{folder} is a file, and a model is saved as a folder")
    if (folder / MANIFEST).exists() and b'"pprgat.Node' not in (folder / MANIFEST).read_bytes():
        raise FileExistsError(f"{folder / MANIFEST} is not a pprgat model, and would be replaced")


def write(
    folder: Path, manifest: Manifest, arrays: dict[str, np.ndarray], extra: Mapping[str, folders.Writer], note: Note
) -> None:
    """All is written before anything is moved. The weights are named by their content, so the manifest decides.

    The earlier model's extra files leave before it does, and the new ones come after the new model.
    """
    check_destination(folder)
    inputs = {file.path for file in manifest.origin.files.values()}
    for name in extra:
        if Path(name).name != name or name.startswith((".", "weights-")) or name in ("", MANIFEST):
            raise ValueError(f"{name!r} cannot be the name of an extra file in a model's folder")
        if (folder / name).resolve() in inputs or (folder / name).is_dir():
            raise FileExistsError(f"{folder / name} is a training file or a folder, and would be replaced")
    content = safetensors.numpy.save({name: np.ascontiguousarray(array) for name, array in arrays.items()})
    files = _Files(format=manifest.format, version=VERSION, weights=_name_of(content))
    document = manifest.model_copy(update={"origin": manifest.origin.seen_from(folder)})
    described = json.loads(document.model_dump_json(fallback=np.generic.item))
    with folders.drafting(folder) as drafts:
        earlier = None
        with suppress(OSError, ValidationError):
            earlier = _Files.model_validate_json((folder / MANIFEST).read_bytes().removeprefix(codecs.BOM_UTF8))
        is_same = earlier is not None and earlier.weights == files.weights
        theirs = earlier.extra if earlier else {}
        outdated = {*extra, *([] if is_same or earlier is None else [*theirs, PREDICTIONS])}
        for name, writer in extra.items():
            writer(drafts / name)
        files.extra = (theirs if is_same else {}) | {name: folders.digest(drafts / name) for name in extra}
        (drafts / files.weights).write_bytes(content)
        (drafts / MANIFEST).write_text(json.dumps(files.model_dump() | described, indent=1) + "\n", encoding="utf-8")
        for draft in drafts.iterdir():
            sync(draft)

        leaving = [path for path in folder.iterdir() if path.name in outdated and path.is_file()]
        moves = [(path, _retired(path, theirs, drafts)) for path in leaving if path.resolve() not in inputs]
        new = [(drafts / name, folder / name) for name in (files.weights, MANIFEST, *extra)]
        folders.move_all(moves + new[is_same and _is_whole(folder / files.weights) :], decisive=drafts / MANIFEST)
        if earlier and not is_same:
            (folder / earlier.weights).unlink(missing_ok=True)
    for path, target in moves:
        if target.parent == folder:
            note(f"{path} does not go with the new model, and is now {target.name}")


def _retired(path: Path, hashes: Mapping[str, str], drafts: Path) -> Path:
    """Where an outdated file goes: away if it is as we wrote it, and otherwise to another name."""
    digest = folders.digest(path)
    return drafts / f".{path.name}" if digest == hashes.get(path.name) else path.with_stem(f"{path.stem}-{digest[:8]}")


def _is_whole(weights: Path) -> bool:
    return weights.is_file() and _name_of(weights.read_bytes()) == weights.name


def read(folder: Path) -> tuple[Manifest, dict[str, np.ndarray]]:
    """A model of format 1 has its whole document in `fitted`. No lock is taken, since the folder may be read-only."""
    path = folder / MANIFEST
    if not path.is_file():
        raise FileNotFoundError(f"{folder} is not a saved model: it has no {MANIFEST}")
    text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    version = _parse(_Version, text, path).version
    if version > VERSION:
        raise ValueError(f"{path} has format version {version}, and this release reads up to {VERSION}: upgrade pprgat")
    weights = folder / _parse(_Files, text, path).weights
    manifest = _parse(Manifest, text, path) if version > 1 else _upgraded(_parse(_Manifest1, text, path), path)
    try:
        content = weights.read_bytes()
    except FileNotFoundError:
        if weights.exists() or path.read_bytes().removeprefix(codecs.BOM_UTF8) != text:
            return read(folder)  # another model has just been saved
        raise
    if _name_of(content) != weights.name:
        raise ValueError(f"{weights} is damaged: its content does not match the checksum in its name")
    return manifest.model_copy(update={"origin": manifest.origin.found_from(folder)}), safetensors.numpy.load(content)


def _upgraded(old: _Manifest1, path: Path) -> Manifest:
    try:
        origin = Origin.from_format_1(old.metadata, old.features)
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    shared = old.model_dump(exclude={"seed_ids", "recipe"})
    return Manifest(**shared, origin=origin, validation=None, trials=[], fitted={"format 1": old.model_dump()})


def _parse[Part: BaseModel](kind: type[Part], text: bytes, path: Path) -> Part:
    try:
        return kind.model_validate_json(text)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ValueError(f"{path} is damaged: {': '.join(map(str, (*problem['loc'][:1], problem['msg'])))}") from None


def _name_of(content: bytes) -> str:
    return f"weights-{hashlib.sha256(content).hexdigest()[:16]}.safetensors"
