"""An override's `hosts`, which says which hosts must each run a task."""

from collections.abc import Sequence

AUTO, ANY = "auto", "any"
MAX_LANES = 1000
"""The most hosts and partitions that one task can be expected to run in."""
_MAX_HOST_NAME = 200
Hosts = str | Sequence[str]
"""Which hosts must each run a task: AUTO to learn them, ANY for none, or else their names."""


def parse_hosts(value: object) -> Hosts:
    """The stored form of an override's `hosts`. Raises ValueError with the cause."""
    forms = '"auto", "any", or a list of names, such as ["web-1", "web-2"]'
    if isinstance(value, str) and (word := value.strip().lower()) in (AUTO, ANY):
        return word
    if not isinstance(value, list) or not all(isinstance(name, str) for name in value):
        raise ValueError(f"must be {forms}")
    names = list(dict.fromkeys(name.strip() for name in value))
    if not names:
        raise ValueError('the list is empty. Write "any" to expect no host in particular')
    if len(names) > MAX_LANES:
        raise ValueError(f"the list has more than {MAX_LANES:,} names")
    for name in names:
        if name.lower() in (AUTO, ANY):
            raise ValueError(f'"{name}" stands alone, and is not a name in a list')
        if not (0 < len(name) <= _MAX_HOST_NAME and name.isprintable()):
            raise ValueError(f"a host's name has 1 to {_MAX_HOST_NAME} printable characters")
        if "*" in name or "," in name:
            raise ValueError(f'"{name[:40]}" is not one name. List each host as it reports itself')
    return names


def hosts_in_words(hosts: Hosts) -> str:
    return hosts if isinstance(hosts, str) else ", ".join(hosts)
