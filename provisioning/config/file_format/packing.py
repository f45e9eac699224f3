"""A config file on its way to the API: as TOML, so that its dates and numbers keep their types."""

import base64
import gzip
import io
import zlib
from typing import Any

import tomli_w

from provisioning.config.entries import ConfigError
from provisioning.config.file_format.reading import read_document

# Proxies commonly refuse a body of over 1 MB.
_COMPRESS_FROM = 100_000


def pack(document: dict[str, Any]) -> dict[str, Any]:
    """The request's fields `toml` and `compressed`."""
    text = tomli_w.dumps(document)
    if len(text) < _COMPRESS_FROM:
        return {"toml": text}
    return {"toml": base64.b64encode(gzip.compress(text.encode(), 6)).decode(), "compressed": True}


def unpack(toml: str, compressed: bool) -> dict[str, Any]:
    """Raises ConfigError. It unpacks no more than a file may hold."""
    if not compressed:
        return read_document(io.BytesIO(toml.encode(errors="surrogatepass")))
    try:
        return read_document(gzip.GzipFile(fileobj=io.BytesIO(base64.b64decode(toml))))
    except (ValueError, OSError, EOFError, zlib.error):
        raise ConfigError("toml: it is not gzip in Base64, although `compressed` is set.") from None
