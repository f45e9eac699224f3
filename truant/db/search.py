"""Searching rows for the words that a person typed."""

from collections.abc import Collection

from django.db.models import Q


def holding_words(text: str, fields: Collection[str]) -> Q:
    """A search: each of the first ten words must occur in one of these fields, in any case."""
    return Q(
        *(
            Q(*((f"{field}__icontains", word) for field in fields), _connector=Q.OR)
            for word in text.split()[:10]
        )
    )
