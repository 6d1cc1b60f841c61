"""Files that appear whole or not at all."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from kb.grammar.messages import KbError

Location = str | os.PathLike[str]


@contextmanager
def whole_file(path: Location, inputs: Iterable[object] = ()) -> Iterator[Path]:
    """Gives a draft to write to, which becomes `path` only if the block ends well.

    `path` may not be one of `inputs`; those that are not paths are passed over.
    """
    named = Path(path).expanduser()
    try:
        _check_destination(named, inputs)
        if named.exists() and not named.is_file():
            yield named  # A pipe or a device cannot be replaced.
        else:
            with _draft_of(named.resolve()) as draft:
                yield draft
    except BrokenPipeError:
        raise
    except OSError as error:
        raise KbError("cannot-write", f"cannot write {path}: {reason(error)}") from error


def reason(error: Exception) -> str:
    """An error's cause, without the path that the system adds to it."""
    if not isinstance(error, OSError) or not error.errno:
        return str(error)
    # Windows has many more errors than the C library has words for.
    return str(error.strerror) if getattr(error, "winerror", None) else os.strerror(error.errno)


def _check_destination(path: Path, inputs: Iterable[object]) -> None:
    if path.is_dir():
        raise KbError("cannot-write", f"cannot write {path}: it is a folder")
    if not path.parent.is_dir():
        raise KbError("cannot-write", f"cannot write {path}: there is no folder {path.parent}")
    if not path.is_file():
        return
    for each in inputs:
        if isinstance(each, str | os.PathLike):
            source = Path("/dev/stdin" if each == "-" else each).expanduser()
            if os.path.exists(source) and path.samefile(source):
                raise KbError(
                    "output-is-input",
                    f"{path} is an input, so kb will not write over it; choose another name",
                )
    if not os.access(path, os.W_OK):
        raise KbError("cannot-write", f"cannot write {path}: it is read-only")


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    draft = path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.part")
    try:
        draft.touch(exist_ok=False)
        if path.exists():
            shutil.copymode(path, draft)
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
