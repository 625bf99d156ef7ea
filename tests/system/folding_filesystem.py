"""Mounts a read-only view of SOURCE at MOUNT that matches names as case-insensitive file systems do.

Lookups ignore case, Unicode normalisation and trailing dots, and GIT~1 is the short name of .git.
"""

import errno
import os
import sys
import unicodedata
from pathlib import Path

from fusepy import FUSE, FuseOSError, Operations

STAT_FIELDS = ("st_mode", "st_nlink", "st_size", "st_ino", "st_mtime", "st_ctime")


def fold_name(name):
    folded = unicodedata.normalize("NFD", name).casefold().rstrip(".")
    return ".git" if folded == "git~1" else folded


class FoldingFileSystem(Operations):
    def __init__(self, source):
        self.source = Path(source)

    def resolve_path(self, path):
        resolved = self.source
        for name in filter(None, path.split("/")):
            matches = [entry for entry in os.listdir(resolved) if fold_name(entry) == fold_name(name)]
            if not matches:
                raise FuseOSError(errno.ENOENT)
            resolved /= matches[0]
        return resolved

    def getattr(self, path, fh=None):
        status = self.resolve_path(path).lstat()
        return {field: getattr(status, field) for field in STAT_FIELDS}

    def readdir(self, path, fh):
        return [".", "..", *os.listdir(self.resolve_path(path))]

    def readlink(self, path):
        return os.readlink(self.resolve_path(path))

    def read(self, path, size, offset, fh):
        return self.resolve_path(path).read_bytes()[offset : offset + size]


if __name__ == "__main__":
    FUSE(FoldingFileSystem(sys.argv[1]), sys.argv[2], foreground=True, allow_other=True, use_ino=True)
