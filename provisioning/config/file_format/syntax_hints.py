"""What probably caused a TOML syntax error. A hint never repeats a value, which may be a secret."""

import re
import unicodedata

_KEY = r"^\s*(?P<key>[\w-]{1,40})\s*"
_END = r"\s*(?:[,}#]|$)"
# What tomllib said, what the line holds, and the hint. The first that fits is given.
_MISTAKES = (
    ("", r"^(<{7}|={7}|>{7})", "The line is left over from a merge conflict."),
    ("", r"^\s*```", "Remove the lines of ``` that were pasted with it."),
    ("", r"^\s*(//|;)", "A comment starts with #."),
    ("Cannot overwrite", _KEY + "=", "{key} is set twice in this entry."),
    ("Cannot (overwrite|declare)", r"^\s*\[", "This section has already been written above."),
    (
        "Invalid value",
        rf"(?P<key>[\w-]{{1,40}})\s*=\s*(?!true|false)(?i:true|false|yes|no){_END}",
        "Write {key} = true or {key} = false, in small letters and without quotes.",
    ),
    (
        "Invalid value",
        rf"{_KEY}=\s*(?i:on|off){_END}",
        'Write {key} = true or {key} = false, or put the word in quotes, like "off".',
    ),
    (
        "Invalid value",
        rf"{_KEY}=\s*(?i:none|null|nil|~)?\s*(?:#|$)",
        "TOML has no empty value: give {key} one, or leave the line out.",
    ),
    ("Invalid (value|statement|initial)", "(?:^|[=[,])\\s*[“”„‘’]", 'Use straight quotes: ".'),
    (
        "Unescaped|hex value|Escaped",
        r"\\",
        "A backslash in double quotes starts an escape. Double it, or use 'single quotes'.",
    ),
    (r"Illegal character '\\n'|Unterminated", "[\"']", "A closing quote is missing."),
    ("Expected '='", _KEY + ":", "Write = after {key}, not a colon."),
    ("Expected newline", r"[,;]\s*$", "A line does not end with a comma or a semicolon."),
    ("Unclosed array", "", "A comma or a ] is missing from the list before this point."),
    ("", _KEY + "=", 'Write {key} once, like {key} = "text", with straight quotes.'),
)


def hint_for(message: str, text: str) -> str:
    """A sentence to follow tomllib's `message` about `text`, or none."""
    if place := re.search(r"at line (\d+), column (\d+)", message):
        line = text.split("\n")[int(place[1]) - 1]
        character = line[int(place[2]) - 1 :][:1]
        if character and character != "\t" and not character.isprintable():
            name = unicodedata.name(character, "control character").lower()
            return f"There is an invisible {name} (U+{ord(character):04X}). Retype the line."
    elif "end of document" in message:
        line = text.rstrip("\n").rpartition("\n")[2]
    else:
        return ""
    for said, held, hint in _MISTAKES:
        if re.search(said, message) and (found := re.search(held, line[:1000])):
            return hint.format(**found.groupdict())
    return ""
