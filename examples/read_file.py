"""Reading files from one folder, FILES_FOLDER (default: ./files), and from nowhere else."""

import os
from pathlib import Path

from pydantic import BaseModel, Field

from toolhub import ToolError, define_tool

FOLDER = Path(os.environ.get("FILES_FOLDER", "files")).resolve()
MAX_BYTES = 100_000


class File(BaseModel):
    path: str = Field(description="Relative to the shared folder, such as notes/today.txt.")


def locate(args: File) -> Path:
    # Resolving follows `..` and symlinks. Comparing parts, not text, keeps `files-private` out.
    path = Path(os.path.realpath(FOLDER / args.path))
    if not path.is_relative_to(FOLDER):
        raise ToolError("That path is outside the shared folder.")
    return path


@define_tool(input=File, read_only=True, parallel_safe=True, validate_input=locate)
def read_file(args: File) -> str:
    """Read a text file from the shared folder."""
    path = locate(args)  # Again: a link may have changed while the call waited.
    if not path.is_file():
        raise ToolError(f"There is no file {args.path!r}.")
    if path.stat().st_size > MAX_BYTES:
        raise ToolError(f"That file is larger than {MAX_BYTES} bytes.")
    return path.read_text(encoding="utf-8", errors="replace")
