"""Django's settings. What users may set is listed in docs/settings.md."""

from datetime import timedelta
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

import environ
import platformdirs

from dashboard.server import deployment, sign_in_settings
from dashboard.server.deployment import setting
from truant.certificates import trust_system_authorities

if Path(".env").is_file():
    deployment.load_env_file(Path(".env"))
trust_system_authorities()

BASE_DIR = Path(__file__).resolve().parents[2]
# A wheel has the templates and static files inside the `truant` package; a checkout, beside it.
_ASSETS = BASE_DIR / "truant" if (BASE_DIR / "truant" / "static").is_dir() else BASE_DIR
DATA_DIR = setting("TRUANT_DATA_DIR", platformdirs.user_data_dir("truant"), deployment.data_dir)
_given_key = setting("SECRET_KEY", "", str)
SECRET_KEY_FILE = None if _given_key else DATA_DIR / "secret-key"
SECRET_KEY = deployment.stored_secret_key(SECRET_KEY_FILE) if SECRET_KEY_FILE else _given_key
DEBUG = setting("DEBUG", "off", lambda text: text.lower() in environ.Env.BOOLEAN_TRUE_STRINGS)
DATABASES = {"default": setting("DATABASE_URL", "", lambda url: deployment.database(url, DATA_DIR))}
REDIS_URL = setting("REDIS_URL", "", deployment.redis_url)
PROMETHEUS_URL = setting("PROMETHEUS_URL", "", str)
HEARTBEAT_URL = setting("TRUANT_HEARTBEAT_URL", "", deployment.heartbeat_url)
SCAN_INTERVAL = setting("TRUANT_SCAN_INTERVAL", "30", deployment.scan_interval)
DEMO_LABEL = setting("TRUANT_DEMO_LABEL", "", str)
TIME_ZONE = setting("TIME_ZONE", "UTC", deployment.time_zone)
SITE_URL = setting("SITE_URL", "http://127.0.0.1:8000", deployment.site_url)
ALLOWED_PRIVATE_HOSTS = setting("TRUANT_ALLOWED_PRIVATE_HOSTS", "", deployment.private_hosts)

_email = setting("EMAIL_URL", "", deployment.email)
EMAIL_HOST = _email.get("EMAIL_HOST") or ""  # Blank: no mail server is set up.
EMAIL_USE_TLS = _email.get("EMAIL_USE_TLS", False)
EMAIL_USE_SSL = _email.get("EMAIL_USE_SSL", False)
EMAIL_PORT = _email.get("EMAIL_PORT") or (465 if EMAIL_USE_SSL else 587 if EMAIL_USE_TLS else 25)
EMAIL_HOST_USER = _email.get("EMAIL_HOST_USER") or ""
EMAIL_HOST_PASSWORD = _email.get("EMAIL_HOST_PASSWORD") or ""
EMAIL_STARTTLS_FALLBACK_PORT = _email.get("EMAIL_STARTTLS_FALLBACK_PORT")
EMAIL_TIMEOUT = 10
DEFAULT_FROM_EMAIL = setting("DEFAULT_FROM_EMAIL", "Truant <truant@localhost>", deployment.sender)

sign_in_settings.require_together("OIDC_ISSUER", "OIDC_CLIENT_ID", "OIDC_CLIENT_SECRET")
OIDC_ISSUER = setting("OIDC_ISSUER", "", sign_in_settings.issuer)
OIDC_CLIENT_ID = setting("OIDC_CLIENT_ID", "", str)
OIDC_CLIENT_SECRET = setting("OIDC_CLIENT_SECRET", "", str)
OIDC_GROUPS_CLAIM = setting("OIDC_GROUPS_CLAIM", "groups", str)
OIDC_SCOPES = setting("OIDC_SCOPES", "", lambda text: text.replace(",", " ").split())
sign_in_settings.require_together("PROXY_USER_HEADER", "PROXY_ADDRESSES")
PROXY_USER_HEADER = setting("PROXY_USER_HEADER", "", sign_in_settings.header_name)
PROXY_ADDRESSES = setting("PROXY_ADDRESSES", "", sign_in_settings.networks)
PROXY_GROUPS_HEADER = setting("PROXY_GROUPS_HEADER", "", sign_in_settings.header_name)
PROXY_GROUPS_SEPARATOR = setting("PROXY_GROUPS_SEPARATOR", ",", str)
SSO_ROLE_GROUPS = {
    role: setting(f"SSO_{role.upper()}_GROUPS", "", sign_in_settings.names)
    for role in ("viewer", "responder", "admin")
}
SSO_SESSION_AGE = setting("SSO_SESSION_AGE", "12h", sign_in_settings.age)
SSO_TOKEN_AGE = setting("SSO_TOKEN_AGE", "30d", sign_in_settings.age)
AUDIT_LOG_AGE = setting("AUDIT_LOG_AGE", "730d", sign_in_settings.age)

_site_host = urlsplit(SITE_URL).hostname or ""
ALLOWED_HOSTS = [
    f"[{_site_host}]" if ":" in _site_host else _site_host,
    *("localhost", "127.0.0.1", "[::1]"),
]
CSRF_FAILURE_VIEW = "dashboard.views.accounts.outdated_form.outdated_form"
CSRF_TRUSTED_ORIGINS = [SITE_URL]
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SITE_URL.startswith("https:")
SECURE_HSTS_SECONDS = 31_536_000 if SITE_URL.startswith("https:") else 0
# Redirecting to https is the proxy's job, and other hosts of the domain are not Truant's to pin.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W008", "security.W021"]

INSTALLED_APPS = [
    "dashboard",
    "truant.db",
    "truant.catalog",
    "truant.accounts",
    "truant.runs",
    "issues",
    "notifications",
    "scanner",
    "provisioning",
    # The URLs discover the admin's pages, so that commands do not load them.
    "dashboard.apps.AdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "axes",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "dashboard.server.middleware.content_security_policy",
    "dashboard.server.api_errors.json_errors",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "dashboard.server.once.OnceMiddleware",
    "dashboard.server.middleware.no_stored_pages",
    "dashboard.views.issues.unsent_notes.keep_unsent_notes",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "dashboard.server.hosts.HostMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "dashboard.sign_in.proxy.SignInMiddleware",
    "django.contrib.auth.middleware.LoginRequiredMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "dashboard.server.middleware.viewer_time_zone",
    "axes.middleware.AxesMiddleware",
    "dashboard.server.gate.GateMiddleware",
    "dashboard.views.lists.paging.LastPageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [_ASSETS / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
ROOT_URLCONF = "dashboard.urls"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
USE_I18N = False
FORMAT_MODULE_PATH = "dashboard.server.formats"
LOGIN_URL = "/accounts/login/"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = LOGIN_URL
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_CLIENT_IP_CALLABLE = "truant.accounts.throttling.client_address"
AXES_FAILURE_LIMIT = "truant.accounts.throttling.failure_limit"
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = True
AXES_ENABLE_RETRY_AFTER_HEADER = True
AXES_DISABLE_ACCESS_LOG = True
# The log shows the address, but not the name: people type passwords there by mistake.
# axes also stores the rest of a form that failed, except these fields and `password`.
AXES_SENSITIVE_PARAMETERS = ["username", "code", "old_password", "new_password1", "new_password2"]
AXES_LOCKOUT_TEMPLATE = "registration/locked_out.html"
# dashboard/admin/users.py lists the failed sign-ins, without the pages of logs that are not kept.
AXES_ENABLE_ADMIN = False

STATIC_URL = "/static/"
# The API's page uses django-ninja's Swagger UI. As an installed app, every command would import it.
_NINJA = Path(getattr(find_spec("ninja"), "origin", "")).parent
STATICFILES_DIRS = [_ASSETS / "static", _NINJA / "static"]
WHITENOISE_USE_FINDERS = True

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "plain": {
            "class": "dashboard.server.logs.redaction.RedactingFormatter",
            "format": "%(asctime)s %(levelname)s %(message)s",
        }
    },
    "filters": {"outages": {"()": "dashboard.server.logs.outages.OutageFilter"}},
    "handlers": {
        "stderr": {"class": "logging.StreamHandler", "formatter": "plain", "filters": ["outages"]}
    },
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "django": {"handlers": [], "level": "ERROR"},
        # These would write URLs, and the secrets in them, to the log.
        "apprise": {"level": "CRITICAL"},
        "urllib3": {"level": "CRITICAL"},
    },
}
