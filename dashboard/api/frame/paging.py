"""The parameters that every list shares."""

from collections.abc import Mapping
from typing import Any, Self

from django.http import QueryDict
from pydantic import Field, ValidationInfo, model_validator

from dashboard.api.frame.values import Name, Shape

MAX_LIMIT = 10_000


class Listing(Shape):
    limit: int = Field(100, ge=1, le=MAX_LIMIT)
    offset: int = Field(0, ge=0, le=1_000_000_000)

    @model_validator(mode="after")
    def _refuse_unknown_parameters(self, info: ValidationInfo) -> Self:
        # django-ninja ignores unknown parameters, so a misspelt filter would list everything.
        known = [field.alias or name for name, field in type(self).model_fields.items()]
        given = info.context["request"].GET if info.context else QueryDict()
        for name in given:
            if name not in known:
                raise ValueError(f'"{name[:40]}" is not a parameter: use {", ".join(known)}')
            if len(given.getlist(name)) > 1:
                raise ValueError(f"{name} is given more than once")
        return self

    @property
    def window(self) -> slice:
        return slice(self.offset, self.offset + self.limit)

    def lookups(self, paths: Mapping[str, str]) -> dict[str, Any]:
        """The filters that were given, each under its path in the ORM."""
        values = {path: getattr(self, name) for name, path in paths.items()}
        return {path: value for path, value in values.items() if value not in (None, "")}


class LongTextListing(Listing):
    """For rows that may each hold many kilobytes of text."""

    limit: int = Field(100, ge=1, le=1000)


class ServiceListing(Listing):
    service: Name = ""
    environment: Name = ""
    team: Name = ""
