"""What every pager is told about an incident, whatever it calls each field."""

from dataclasses import replace

from notifications.channels.message import Message
from notifications.channels.styles import PLAIN, inert

_UNDER_TITLE = replace(PLAIN, under_title=True)


def cut(text: str, limit: int) -> str:
    """Counts bytes, because no service says whether its limit means bytes or characters."""
    encoded = text.encode()
    if len(encoded) <= limit:
        return text
    return encoded[: limit - len("…".encode())].decode(errors="ignore") + "…"


def description(message: Message, limit: int) -> str:
    """The whole text, for a field of at most `limit` bytes that is shown below the title."""
    # Pagers pass their incidents on to chats, and some show HTML.
    items = tuple(replace(item, output=inert(item.output)) for item in message.items)
    message = replace(message, items=items)
    return cut(message.text_that_fits(lambda text: cut(text, limit) == text, _UNDER_TITLE), limit)


def host(message: Message) -> str:
    return message.items[0].host if message.items else ""


def facts(message: Message) -> dict[str, str]:
    """The short parts of the cause, under names such as `exit_code`."""
    known = message.items[0].facts if message.items else {}
    return {_field_name(label): fact for label, fact in known.items()}


def details(message: Message) -> dict[str, str]:
    return message.labels | facts(message)


def links(message: Message) -> dict[str, str]:
    """Each link by its caption."""
    return {"Details": message.url} | (message.items[0].links if message.items else {})


def link_fields(message: Message) -> dict[str, str]:
    """Each link under a name such as `runbook_url`, for a service with no field for links."""
    return {f"{_field_name(caption)}_url": url for caption, url in links(message).items()}


def summary(message: Message) -> str:
    """One line with the problem and its cause, for a field that a text message or a call reads."""
    sentences = [message.title]
    for item in message.items[:1]:
        last_line = inert(item.output.strip().rpartition("\n")[2])
        where = item.host and f"{item.host_label} {item.host}"
        sentences += [item.seen, where, item.exit_code and f"Exit code {item.exit_code}", last_line]
    return ". ".join(filter(None, sentences))


def _field_name(label: str) -> str:
    return label.lower().replace(" ", "_")
