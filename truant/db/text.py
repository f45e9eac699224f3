"""Which text the databases can store."""

import re

# PostgreSQL refuses NUL. Half of a surrogate pair, which JSON escapes and undecodable bytes can
# leave in a Python string, has no UTF-8 form, so neither database takes it.
UNSTORABLE = re.compile("[\0\ud800-\udfff]")


def is_storable(text: str) -> bool:
    return UNSTORABLE.search(text) is None
