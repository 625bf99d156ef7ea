"""The fixture site.

The root is a symlink to ROOT.store/release, so that a case can swap it, and so that
there is a directory outside the root for files that must never be served.
"""

from __future__ import annotations

import gzip
import io
import os
import random
from pathlib import Path

MTIME = 1614834367  # Thu, 04 Mar 2021 05:06:07 GMT, on every fixture file
OUTSIDE_DIRECTORY = "release-private"  # its path begins with the path of the real root
SECRET = b"this must never be served\n"
HELLO = b"hello, world\n"
DECOY = b"a request body was read as a request\n"
HUGE_SIZE = 5 << 30
HUGE_MARKERS = {(1 << 32) - 8: b"across the 4 GiB line", HUGE_SIZE - 7: b"the end"}

# Valid Brotli and Zstandard streams of PACKED, which the standard library cannot make.
COMPRESSIBLE = b"// one line, many times over\n" * 150
COMPRESSIBLE_BR = bytes.fromhex("d1e8870060a476baab3b51bfa4b1bd69059032373d8822023d26adeb2cf033ef45a257fe26020000")
COMPRESSIBLE_ZST = bytes.fromhex(
    "28b52ffd04582d0100e82f2f206f6e65206c696e652c206d616e792074696d6573206f7665720a01007903e8951355d2b889"
)

EXTENSIONS = "html css js mjs json wasm svg woff2 webp avif mp4 webmanifest txt".split()
SPECIAL_NAMES = ["café-日本.txt", "a b.txt", "a+b.txt", "100%.txt", "%41.txt", "why?.txt", "no#1.txt"]
SPECIAL_DIRECTORIES = ["a b é", "q?#%", "line\r\nX-Split: 1", "offsite.example", "\\offsite.example"]
HIDDEN = [".env", ".git/config", "docs/.draft.txt", ".well-known/.key", ".well-known-not/a.txt"]


def generate_random_bytes(size: int, seed: int = 0) -> bytes:
    """Incompressible bytes in which every slice identifies its offset."""
    return random.Random(seed).randbytes(size)


def generate_text(size: int, word: str = "line") -> bytes:
    """Compressible text of exactly `size` bytes."""
    return "".join(f"{word} {n:06}\n" for n in range(size // 8 + 1)).encode()[:size]


def compress_gzip(content: bytes) -> bytes:
    """A gzip stream with a name inside, so that it differs from on-the-fly output."""
    out = io.BytesIO()
    with gzip.GzipFile("precompressed", "wb", fileobj=out, mtime=0) as stream:
        stream.write(content)
    return out.getvalue()


def get_store_directory(root: Path) -> Path:
    return root.with_name(root.name + ".store")


def is_site(root: Path) -> bool:
    """True only for a site made by `build`: the cases write into it."""
    release = get_store_directory(root) / "release"
    return root.is_symlink() and root.resolve() == release.resolve() and release.is_dir()


def _list_files() -> dict[str, bytes]:
    files = {
        "index.html": b"<!doctype html><title>home</title>\n",
        "hello.txt": HELLO,
        "decoy.txt": DECOY,
        "empty.txt": b"",
        "data.bin": generate_random_bytes(10_000),
        "large.bin": generate_random_bytes(3_000_001, seed=1),
        "docs/index.html": b"<!doctype html><title>docs</title>\n",
        "docs/page.txt": b"a page\n",
        "bare/unlisted.txt": b"no index here\n",
        ".well-known/security.txt": b"well known\n",
        "types/UPPER.CSS": b"a{}\n",
        "types/app.min.v2.css": b"a{}\n",
        "types/a.unheardof": generate_random_bytes(64),
        "precompressed/all.js": COMPRESSIBLE,
        "precompressed/all.js.gz": compress_gzip(COMPRESSIBLE),
        "precompressed/all.js.br": COMPRESSIBLE_BR,
        "precompressed/all.js.zst": COMPRESSIBLE_ZST,
        "precompressed/guarded.js": COMPRESSIBLE,
        "plain/1024.txt": generate_text(1024),
        "plain/long.txt": generate_text(300_000),
    }
    files |= {f"plain/a.{ext}": generate_text(8000, ext) for ext in ("html", "css", "js", "json", "svg")}
    files |= {f"types/a.{ext}": b"x\n" for ext in EXTENSIONS}
    files |= {f"seq/{n}.txt": f"number {n}\n".encode() for n in range(200)}
    files |= {f"names/{name}": name.encode() for name in SPECIAL_NAMES}
    files |= {f"{name}/index.html": b"<title>odd</title>\n" for name in SPECIAL_DIRECTORIES}
    return files | {name: SECRET for name in HIDDEN}


def _list_symlinks(release: Path) -> dict[str, str]:
    return {
        "links/file.txt": "../hello.txt",
        "links/dir": "../docs",
        "links/absolute.txt": str(release / "hello.txt"),
        "links/out.txt": f"../../{OUTSIDE_DIRECTORY}/secret.txt",
        "links/out-absolute.txt": str(release.parent / OUTSIDE_DIRECTORY / "secret.txt"),
        "links/out-dir": f"../../{OUTSIDE_DIRECTORY}",
        "links/out-index/index.html": f"../../../{OUTSIDE_DIRECTORY}/secret.txt",
        "links/loop": "loop",
        "links/dangling": "nowhere",
        "precompressed/guarded.js.gz": f"../../{OUTSIDE_DIRECTORY}/secret.gz",
    }


def write_file(path: Path, content: bytes, mtime_ns: int | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    if mtime_ns is not None:
        os.utime(path, ns=(mtime_ns, mtime_ns))


def replace_symlink(link: Path, target: str) -> None:
    """Create or atomically retarget a symlink."""
    link.parent.mkdir(parents=True, exist_ok=True)
    staged = link.with_name(link.name + ".staged")
    staged.symlink_to(target)
    staged.replace(link)


def build_site(root: Path) -> None:
    """Build the site at `root`, which must be absent or an empty directory."""
    store = get_store_directory(root)
    if root.is_symlink() or store.exists() or (root.exists() and any(root.iterdir())):
        raise FileExistsError(f"{root} or {store} is already in use")
    release = store / "release"
    for name, content in _list_files().items():
        write_file(release / name, content, MTIME * 10**9)
    write_file(store / OUTSIDE_DIRECTORY / "secret.txt", SECRET)
    write_file(store / OUTSIDE_DIRECTORY / "secret.gz", compress_gzip(SECRET))
    for name, target in _list_symlinks(release.resolve()).items():
        replace_symlink(release / name, target)
    with open(release / "huge.bin", "wb") as huge:  # sparse
        for offset, marker in HUGE_MARKERS.items():
            huge.seek(offset)
            huge.write(marker)
    (release / "scratch").mkdir()
    if root.exists():
        root.rmdir()
    replace_symlink(root, f"{store.name}/release")
