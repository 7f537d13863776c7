"""A factory whose tools close over a service. The notes are kept in NOTES_FILE (./notes.txt)."""

import os
from pathlib import Path

from toolhub import ToolSet, define_tool


class Notebook:
    """The service. Its state is in a file, since each worker process has its own instance."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, text: str) -> None:
        with self.path.open("a", encoding="utf-8") as notes:
            notes.write(" ".join(text.split()) + "\n")

    def read(self) -> list[str]:
        return self.path.read_text(encoding="utf-8").splitlines() if self.path.exists() else []


def notebook_tools(notebook: Notebook) -> ToolSet:
    @define_tool
    def add_note(text: str) -> str:
        """Add a line to the notebook."""
        notebook.add(text)
        return "Added."

    list_notes = define_tool(
        notebook.read, name="list_notes", description="List the notes.", read_only=True
    )
    return ToolSet("notebook", [add_note, list_notes])


tools = notebook_tools(Notebook(Path(os.environ.get("NOTES_FILE", "notes.txt"))))
