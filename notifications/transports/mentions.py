"""Keeps users' text from pinging anyone, or from passing as a link, in a chat."""

import re

_MARKUP = re.compile(r"@|<(?=\S)|\](?=\()")


def defuse(text: str) -> str:
    """A zero-width space breaks `@everyone`, `<!channel>`, `<at>` and `[text](link)`."""
    return _MARKUP.sub(lambda match: match[0] + "\u200b", text)
