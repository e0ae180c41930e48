"""A command's tasks as a store holds them. Every shard has all of them, so they are packed, and read only once."""

import base64
import json
import zlib
from functools import lru_cache

from quickroll.core.records import Staged, Task, Variant

MAX_BYTES = 500_000_000  # A million tasks.


def pack(tasks: list[Task]) -> str:
    return base64.b64encode(zlib.compress(json.dumps(list(map(vars, tasks))).encode())).decode()


@lru_cache(maxsize=8)
def unpack(text: str) -> list[Task]:
    """Equal texts give the very same list, which nobody may change."""
    try:
        listed = json.loads(zlib.decompressobj().decompress(base64.b64decode(text), MAX_BYTES))
    except zlib.error as error:
        raise ValueError(error) from None
    return [(Variant if "perturbation" in one else Staged if "scene" in one else Task)(**one) for one in listed]
