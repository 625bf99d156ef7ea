"""Content-Type, files that are stored encoded, and precompressed files."""

import gzip
import random

import brotli
import pytest
import zstandard
from harness import over_every_protocol, write_files

TEXT = b"".join(b"line %d\n" % number for number in range(20_000))
ENCODERS = {
    "gzip": (".gz", lambda content: gzip.compress(content, 1)),
    "br": (".br", lambda content: brotli.compress(content, quality=1)),
    "zstd": (".zst", zstandard.ZstdCompressor(level=1, write_checksum=True).compress),
}


def get_labels(server, target):
    headers = server.get(target, "HEAD", accept_encoding="gzip, br").headers
    return headers["Content-Type"], headers["Content-Encoding"]


@pytest.mark.parametrize("coding", ENCODERS)
@over_every_protocol
def test_precompressed_file_is_used_only_if_it_decodes_to_the_original(serve, root, coding):
    suffix, encode = ENCODERS[coding]
    invalid = {
        "unrelated": encode(b"another dump"),
        "same-size": encode(TEXT[:-1] + b"?"),
        "shorter": encode(TEXT[:-1]),
        "longer": encode(TEXT + bytes(1 << 20)),
        "truncated": encode(TEXT)[:-1],
        "trailing": encode(TEXT) + b"garbage",
        "not-encoded": TEXT,
    }
    for name, encoded in (invalid | {"valid": encode(TEXT)}).items():
        write_files(root, {f"{name}.sql": TEXT, f"{name}.sql{suffix}": encoded})
    server = serve()
    for name in invalid:
        response = server.get(f"/{name}.sql", accept_encoding=coding)
        assert (name, response.headers["Content-Encoding"], response.body == TEXT) == (name, None, True)
    assert server.get("/valid.sql", accept_encoding=coding).body == (root / f"valid.sql{suffix}").read_bytes()


@pytest.mark.parametrize("coding, expected_coding", [("gzip", "gzip"), ("zstd", "zstd"), ("br", None)])
def test_large_precompressed_file_is_checked_against_its_recorded_size_and_checksum(
    serve, root, coding, expected_coding
):
    suffix, encode = ENCODERS[coding]
    content = bytes(34 << 20)
    for name, decoded in {"valid": content, "last-byte": content[:-1] + b"?", "longer": content + b"\0"}.items():
        with (root / f"{name}.sql").open("wb") as file:
            file.truncate(len(content))
        write_files(root, {f"{name}.sql{suffix}": encode(decoded)})
    server = serve()
    codings = [
        server.get(f"/{name}.sql", "HEAD", accept_encoding=coding).headers["Content-Encoding"]
        for name in ("valid", "last-byte", "longer")
    ]
    assert codings == [expected_coding, None, None]


@over_every_protocol
def test_utf8_is_declared_only_for_utf8_text(serve_config, root):
    utf8 = {"ascii.txt": b"plain", "empty.txt": b"", "across-chunks.txt": "€".encode() * 50_000}
    utf8 |= {"large.txt": "€".encode() * (3 << 20)}
    other = {
        "latin1.txt": "café au lait".encode("latin-1"),
        "latin1-at-end.txt": TEXT + b"caf\xe9",
        "utf16.txt": "text".encode("utf-16"),
        "surrogate.txt": b"\xed\xa0\x80",
        "large-latin1.txt": b"caf\xe9 " * (2 << 20),
    }
    write_files(root, utf8 | other | {"a.gmi": "text", "a.sjis": "text"})
    server = serve_config('root = "root"\ntypes.gmi = "text/gemini"\ntypes.sjis = "text/plain; charset=Shift_JIS"\n')
    expected = dict.fromkeys(utf8, "text/plain; charset=utf-8") | dict.fromkeys(other, "text/plain")
    expected |= {"a.gmi": "text/gemini", "a.sjis": "text/plain; charset=Shift_JIS"}
    assert {name: server.get("/" + name, "HEAD").headers["Content-Type"] for name in expected} == expected


@over_every_protocol
def test_encoded_files_are_labelled_by_convention_and_archives_are_not(serve, root):
    binary, archive = "application/octet-stream", ("application/gzip", None)
    expected = {
        "logo.svgz": ("image/svg+xml", "gzip"),
        "game/web.framework.js.gz": ("text/javascript", "gzip"),
        "game/web.wasm.gz": ("application/wasm", "gzip"),
        "game/web.data.gz": (binary, "gzip"),
        "Build/web.wasm.br": ("application/wasm", "br"),
        "Build/other.data.br": (binary, "br"),
        "release.tar.gz": archive,
        "dump.sql.gz": archive,
        "census.data.gz": archive,
        "app.js.gz": archive,
    }
    files = {name: ENCODERS["br" if name.endswith(".br") else "gzip"][1](TEXT) for name in expected}
    write_files(root, {"app.js": TEXT} | files)
    server = serve()
    assert {name: get_labels(server, "/" + name) for name in expected} == expected
    assert all(server.get("/" + name, accept_encoding="gzip, br").body == files[name] for name in expected)


@over_every_protocol
def test_path_rules_set_the_type_and_the_stored_encoding(serve_config, root):
    tile = gzip.compress(random.randbytes(5000))
    write_files(root, dict.fromkeys(["tiles/0.json", "tiles/1.json.gz", "tiles/all.tar.gz"], tile))
    write_files(root, {"feed": "<feed/>", ".well-known/apple-app-site-association": "{}"})
    server = serve_config(
        'root = "root"\npaths."/tiles/".headers.Content-Encoding = "gzip"\n'
        'paths."/feed".headers.Content-Type = "text/xml"\n'
    )
    expected = {
        "/tiles/0.json": ("application/json", "gzip"),
        "/tiles/1.json.gz": ("application/json", "gzip"),
        "/tiles/all.tar.gz": ("application/gzip", None),
        "/tiles/absent.json": ("text/plain; charset=utf-8", None),
        "/feed": ("text/xml", None),
        "/.well-known/apple-app-site-association": ("application/json", None),
    }
    assert {target: get_labels(server, target) for target in expected} == expected
    response = server.get("/tiles/0.json", accept_encoding="br")
    assert (response.body, response.headers["Vary"], server.get_stat("compressions")) == (tile, None, 0)
