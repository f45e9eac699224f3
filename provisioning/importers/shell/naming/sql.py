"""Names an SQL statement by its verb and its table or function. Its values may be secrets."""

import re
from collections.abc import Sequence

from provisioning.importers.shell.naming.words import joined

QUOTED = re.compile(r"""'[^']*'?|"[^"]*"?|\$\$.*|\$\{?\w+""")
STATEMENT = re.compile(
    r"\s*(select|call|delete|update|insert|truncate|refresh|vacuum|analyze|reindex|optimize"
    r"|purge|flush|copy)\b(.*)",
    re.IGNORECASE,
)
KEYWORDS = re.compile(
    r"\b(?:from|into|table|only|materialized|view|concurrently|full|verbose|analyze|database)\b",
    re.IGNORECASE,
)
NAME = r"(?:\w+\.)?([A-Za-z_]\w*)"


def statement_name(arguments: Sequence[str]) -> str:
    """As in `delete-sessions`, for the first argument that is a statement."""
    for argument in arguments:
        text = QUOTED.sub("?", re.sub(r"^--(?:command|execute)=|`", "", argument))
        if not (statement := STATEMENT.match(text)) or statement[2][:1] not in ("", " ", ";"):
            continue
        verb, rest = statement[1].lower(), statement[2]
        if verb not in ("select", "call"):
            return joined(verb, *re.findall(rf"^[\s(),]*{NAME}", KEYWORDS.sub("", rest)))
        # Built-in functions, such as now() and count(), mostly have names of one word.
        called = [name for name in re.findall(rf"{NAME}\(", rest) if verb == "call" or "_" in name]
        tables = re.findall(rf"\bfrom\s+{NAME}", rest, re.IGNORECASE)
        return joined(*called[:1]) or joined(verb, *tables[:1])
    return ""
