"""Write files so that a failure leaves none of them half written."""

import contextlib
import functools
import os
import shutil
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path

from kernspec.cli.console import UsageError
from kernspec.codegen.text.escape import NOTICE


def write_all(writers: Mapping[Path, Callable[[Path], object]]) -> None:
    """Have each writer fill a draft beside its file, and put the drafts in place once all are complete."""
    drafts: dict[Path, Path] = {}
    try:
        for path, write in writers.items():
            target = Path(os.path.realpath(path))  # a link stays a link
            drafts[target] = target.with_name(f".{uuid.uuid4().hex}.partial")
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                write(drafts[target])
            except (FileExistsError, NotADirectoryError):
                raise UsageError(f"{path} cannot be written: a file stands where its folder should") from None
            except OSError as error:
                raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None
        for target, draft in drafts.items():
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    finally:
        for draft in drafts.values():
            with contextlib.suppress(OSError):
                draft.unlink()


def write_bytes(contents: Mapping[Path, bytes]) -> None:
    write_all({path: functools.partial(Path.write_bytes, data=data) for path, data in contents.items()})


def write_texts(texts: Mapping[Path, str]) -> None:
    write_bytes({path: _encoded(text) for path, text in texts.items()})


def changed(texts: Mapping[Path, str]) -> dict[Path, str]:
    """Those of `texts` that differ from what is on disk."""
    return {
        path: text
        for path, text in texts.items()
        if not path.is_file() or path.read_bytes().replace(b"\r\n", b"\n") != _encoded(text)
    }


def is_generated(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return NOTICE.encode() in file.read(400)


def update_generated(texts: Mapping[Path, str]) -> list[Path]:
    """Write the generated files that have changed, and return them. Nobody else's file is replaced."""
    stale = changed(texts)
    for path in stale:
        if path.exists() and not is_generated(path):
            raise UsageError(
                f"{path} exists, and kernspec did not write it; move it, or choose another --out"
            )
    write_texts(stale)
    return list(stale)


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")  # a path in the text keeps its bytes in any locale
