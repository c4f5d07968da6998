"""Turn the bytes of a user's file into text."""

import json


def decode(data: bytes, errors: str = "strict") -> str:
    """Return the text of a user's file, saved as UTF-8 or UTF-16, without its byte order mark."""
    return data.decode(json.detect_encoding(data), errors)
