from typing import Any

from django.conf import settings
from django.db import models

from truant.catalog.audit.entries import Audited
from truant.catalog.models import Team


class Role(models.TextChoices):
    """What a user may do, over the whole instance or one team. Each includes those before it."""

    VIEWER = "viewer"
    RESPONDER = "responder"
    ADMIN = "admin"

    @property
    def plural(self) -> str:
        """The field of a team that lists its holders, and its key in `Team.sso_groups`."""
        return f"{self.value}s"

    @property
    def rank(self) -> int:
        return list(Role).index(self)


class Membership(Audited):
    """Gives a user a role over one team's services. Of a user's several, the best counts.

    It is derived from the team's lists of names or from a sign-in, by `truant.accounts.members`.
    """

    AUDIT_READS = ("team", "user")

    class Source(models.TextChoices):
        PERSON = "person", "A person"
        FILE = "file", "A config file"
        SIGN_IN = "sign-in", "A sign-in"

    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=16, choices=Role)
    source = models.CharField("made by", max_length=8, choices=Source, default=Source.PERSON)
    sso_group = models.TextField(blank=True, help_text="The directory group that a sign-in named")

    class Meta:
        constraints = [
            models.UniqueConstraint("user", "team", "role", "sso_group", name="one_membership")
        ]

    def __str__(self) -> str:
        return f"{self.user} as {self.role} of {self.team}"

    def audit_place(self) -> tuple[Any, str]:
        return self.team, ""


class ApiToken(Audited):
    """Lets a program act as a user."""

    ALSO_AUDITED = ("expires_at",)
    AUDIT_READS = ("user",)

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="api_tokens")
    name = models.CharField(max_length=100, blank=True, help_text="What it is for")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    prefix = models.CharField("begins with", max_length=16, editable=False)
    read_only = models.BooleanField(
        "read-only", default=False, help_text="It changes nothing, whatever its user may do"
    )
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, editable=False)
    last_used_at = models.DateTimeField(null=True, editable=False, help_text="To within an hour")
    revoked_at = models.DateTimeField(null=True, editable=False)

    class Meta:
        ordering = ["id"]
        verbose_name = "API token"

    def __str__(self) -> str:
        return f"{self.prefix}… of {self.user}"


class Authenticator(models.Model):
    """The app whose codes (TOTP) a user must give after their password."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE)
    secret = models.CharField(max_length=64)
    last_step = models.BigIntegerField(help_text="The 30-second step of the last code accepted")
    recovery_digests = models.JSONField(default=list, help_text="Of the unused recovery codes")
    failures = models.PositiveIntegerField(default=0, help_text="Wrong codes since a right one")
    paused_until = models.DateTimeField(null=True)
    created_at = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Two-factor sign-in of {self.user}"


class OutsideAccount(models.Model):
    """An account at an OpenID provider or a trusted proxy, and the user that it signs in as."""

    PROXY = "proxy"
    """The issuer of the accounts that a trusted proxy names."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="outside_accounts"
    )
    issuer = models.CharField(max_length=255)
    subject = models.CharField(
        max_length=255, help_text="The provider's sub claim, or the name in the proxy's header"
    )
    groups = models.JSONField(default=list, editable=False, help_text="At the last sign-in")
    confirmed_at = models.DateTimeField("last signed in or linked", editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["issuer", "subject"],
                name="one_outside_account",
                violation_error_message="This account is already linked to a user.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.subject} at {self.issuer}"


class DirectoryRole(models.Model):
    """Marks an instance-wide role that a sign-in gave, and that a later one may take away."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    role = models.CharField(max_length=16, choices=Role)

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["user", "role"], name="one_directory_role")]

    def __str__(self) -> str:
        return f"{self.user} as {self.role}"


class Submission(models.Model):
    """A form that a browser sent. The primary key lets only one of several copies act."""

    digest = models.CharField(primary_key=True, max_length=64)
    received_at = models.DateTimeField(db_index=True)
    answered_at = models.DateTimeField(null=True)
    answer = models.TextField(help_text="Encrypted with a key that only the same request yields")
    location = models.TextField(
        default="", help_text="Where the answer led, encrypted likewise. It outlasts the answer"
    )

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.digest
