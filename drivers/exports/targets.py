"""Where an export goes: clear of its inputs, and with all of its files or none."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from bandwise.drivers.atomic import hidden_sibling, replacing

_HEADERLESS = {".tif", ".tiff", ".png", ".jpg", ".jpeg", ".geojson"}


def refuse_inputs(targets: Sequence[Path], inputs: Iterable[Path]) -> None:
    """Refuse to replace an input, or to change how it reads."""
    for source in inputs:
        for target in targets:
            if _clashes(target, source):
                raise ValueError(
                    f"Writing {target} would change the input {source}. "
                    "Choose another name or folder."
                )


def _clashes(target: Path, source: Path) -> bool:
    if source.is_dir():
        return target.parent.resolve() == source.resolve()
    if target.exists() and target.samefile(source):
        return True
    if not _HEADERLESS.isdisjoint(path.suffix.lower() for path in (target, source)):
        return False
    # An ENVI header and its data find each other by name: a.hdr or a.img.hdr, and a.img.
    name = source.name.casefold().removesuffix(".hdr")
    namesake = target.stem.casefold() in (name, Path(name).stem)
    return namesake and target.parent.resolve() == source.parent.resolve()


@contextmanager
def replacing_together(paths: Sequence[Path], overwrite: bool) -> Iterator[list[Path]]:
    """`replacing` for files that belong together. A fault leaves the old ones as they were.

    The first is the first to go and the last to arrive, so even after a power cut it is never
    found beside the files of another export.
    """
    for path in filter(Path.is_dir, paths):
        raise IsADirectoryError(f"{path} is a folder. Choose another name.")
    olds = []
    with ExitStack() as undo:
        with ExitStack() as drafts:
            yield [drafts.enter_context(replacing(path, overwrite=overwrite)) for path in paths]
            for path in paths:
                if not path.exists():
                    undo.callback(path.unlink, missing_ok=True)
                elif overwrite:
                    olds.append(path.rename(hidden_sibling(path)))
                    undo.callback(olds[-1].replace, path)
        undo.pop_all()
    for old in olds:
        old.unlink()
