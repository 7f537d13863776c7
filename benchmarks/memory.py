"""The memory that some processes would take with the machine to themselves."""

from collections import Counter
from pathlib import Path


def mebibytes(pids):
    """Their anonymous PSS, and their file-backed pages once each, whoever else maps those."""
    anonymous, files = 0, Counter()
    for pid in pids:
        rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
        anonymous += int(rollup.partition("Pss_Anon:")[2].split()[0])
        files |= _file_backed(pid)  # Of each mapping, the most that any one process has resident.
    return (anonymous + files.total()) / 1024


def _file_backed(pid):
    resident = Counter()
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        name, *values = line.split()
        if not name.endswith(":"):
            mapping = tuple(values[1:4])  # Offset, device and inode.
        elif name == "Rss:":
            resident[mapping] += int(values[0])
        elif name == "Anonymous:":
            resident[mapping] -= int(values[0])
    return resident
