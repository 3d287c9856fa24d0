"""Atomic replacement of a file."""

import os
import shutil
import tempfile
from pathlib import Path


def replace_file(path: Path, content: bytes) -> None:
    """Write ``content`` to ``path`` so that a failure leaves any existing file unchanged."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"Cannot save {path.name}: there is no directory {path.parent}.")
    if path.is_file():
        # Renaming onto the file would check only the directory's permissions.
        os.close(os.open(path, os.O_WRONLY))
    elif path.exists():  # a device or a pipe, which is not to be replaced
        path.write_bytes(content)
        return
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".saving-") as directory:
        temporary = Path(directory, path.name)
        with temporary.open("wb") as file:
            can_rename = not path.exists() or _copy_metadata(path, temporary)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if can_rename:
            temporary.replace(path)
        else:  # writing the temporary file has shown that there is disk space
            temporary.unlink()
            path.write_bytes(content)


def _copy_metadata(path: Path, temporary: Path) -> bool:
    """Copy the owner, group and permissions; return whether a rename would lose nothing."""
    old, new = path.stat(), temporary.stat()
    if (old.st_uid, old.st_gid) != (new.st_uid, new.st_gid):
        try:
            os.chown(temporary, old.st_uid, old.st_gid)
        except OSError:
            return False
    shutil.copystat(path, temporary)
    return old.st_nlink == 1
