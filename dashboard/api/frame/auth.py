"""Who is calling the API, and whether their token and role allow the call."""

from django.contrib.auth.models import User
from django.http import HttpRequest
from django.utils import timezone
from ninja.errors import HttpError
from ninja.security import HttpBearer
from ninja.utils import check_csrf

from dashboard.api.frame.bearer import bearer
from dashboard.server.gate import access_of
from dashboard.sign_in.proxy import follow_proxy
from truant.accounts.access import Access
from truant.accounts.models import Role
from truant.accounts.outside import NameTaken, NotAdmitted


class Token(HttpBearer):
    """A token, or the session of a user who tries the API on its page."""

    def __call__(self, request: HttpRequest) -> User | None:
        is_from_page = "X-CSRFToken" in request.headers and "Authorization" not in request.headers
        user = _signed_in_user(request) if is_from_page else super().__call__(request)
        if user:
            self.check_role(user, own_access(request))
        return user

    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        if (found := bearer(request)) is None:
            return None
        if found.read_only and not self.changes_nothing(request):
            raise HttpError(403, "This token is read-only.")
        request.user = found.user
        vars(request)["token_in_words"] = f"token {found.prefix}…"
        return found.user

    def changes_nothing(self, request: HttpRequest) -> bool:
        return request.method in ("GET", "HEAD")

    def check_role(self, user: User, access: Access) -> None:
        if access.sees_nothing:
            raise HttpError(403, f"{user} has no role, and so may read nothing.")


class ResponderToken(Token):
    def check_role(self, user: User, access: Access) -> None:
        super().check_role(user, access)
        # A member is refused only once the row is found, so that another team's row is 404.
        if access.sees_everything and not access.may_somewhere(Role.RESPONDER):
            raise HttpError(403, f"{user} may only read. This needs the responder or admin role.")


class AdminToken(Token):
    def check_role(self, user: User, access: Access) -> None:
        super().check_role(user, access)
        if access.sees_everything and not access.may_somewhere(Role.ADMIN):
            raise HttpError(403, f"This needs the admin role, which {user} lacks.")


def _signed_in_user(request: HttpRequest) -> User | None:
    if not request.user.is_authenticated:
        return None
    if check_csrf(request):
        raise HttpError(403, "The page is out of date. Load it again.")
    try:
        follow_proxy(request, timezone.now())
    except (NameTaken, NotAdmitted):
        return None
    return request.user


def own_access(request: HttpRequest) -> Access:
    """For reading what only admins see. A read-only token lowers its user's roles, but may read."""
    access = access_of(request)
    return Access.of(request.user) if access.is_read_only else access
