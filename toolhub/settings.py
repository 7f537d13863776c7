"""Django's settings, all drawn from `TOOLHUB_*` variables. docs/reference/running.md lists them."""

from datetime import timedelta
from pathlib import Path

from toolhub import __version__, environment

HOME = environment.home()
TOOLS = environment.names("TOOLHUB_TOOLS")
REDIS_URL = (
    environment.text("TOOLHUB_REDIS_URL")
    if environment.url("TOOLHUB_REDIS_URL", "redis", "rediss")
    else ""
)
TRUSTED_PROXIES = environment.names("TOOLHUB_TRUSTED_PROXIES")
ALLOWED_NETWORKS = environment.networks("TOOLHUB_ALLOWED_NETWORKS")
METRICS_TOKEN = environment.text("TOOLHUB_METRICS_TOKEN")
SCIM_TOKEN = environment.text("TOOLHUB_SCIM_TOKEN")
if SCIM_TOKEN and (SCIM_TOKEN == METRICS_TOKEN or SCIM_TOKEN.startswith(("tha_", "thp_"))):
    raise environment.BadSetting("TOOLHUB_SCIM_TOKEN must not be a token that opens anything else.")
RELEASE = environment.text("TOOLHUB_RELEASE")
LOG_FORMAT = environment.choice("TOOLHUB_LOG_FORMAT", "text", "json")

CONCURRENCY = environment.count("TOOLHUB_CONCURRENCY", 8)
MIN_PROCESSES = environment.count("TOOLHUB_MIN_PROCESSES", 1)
SPARE_PROCESS_SECONDS = environment.number("TOOLHUB_SPARE_PROCESS_SECONDS", 30)
BATCH_CONCURRENCY = environment.count("TOOLHUB_BATCH_CONCURRENCY", 8)
THREADS = environment.count("TOOLHUB_THREADS", 12)
LEASE_SECONDS = environment.number("TOOLHUB_LEASE_SECONDS", 30)
EXPIRY_SECONDS = environment.number("TOOLHUB_EXPIRY_SECONDS", 24 * 3600)
DRAIN_SECONDS = environment.number("TOOLHUB_DRAIN_SECONDS", 20)
RETENTION_DAYS = (
    environment.count("TOOLHUB_RETENTION_DAYS", 90)
    if environment.text("TOOLHUB_RETENTION_DAYS")
    else None
)

MAX_REQUEST_BYTES = environment.count("TOOLHUB_MAX_REQUEST_BYTES", 1024**2)
MAX_RESULT_BYTES = environment.count("TOOLHUB_MAX_RESULT_BYTES", 5 * 1024**2)
MAX_PROCESS_GROWTH_BYTES = environment.count("TOOLHUB_MAX_PROCESS_GROWTH_BYTES", 512 * 1024**2)
MAX_NESTING = environment.count("TOOLHUB_MAX_NESTING", 64)
MAX_BATCH_CALLS = environment.count("TOOLHUB_MAX_BATCH_CALLS", 100)
MAX_PENDING_CALLS = environment.count("TOOLHUB_MAX_PENDING_CALLS", 1000)
MAX_UNFINISHED_RUNS = environment.count("TOOLHUB_MAX_UNFINISHED_RUNS", 100)

OIDC_ISSUER = environment.issuer()
OIDC_CLIENT_ID = environment.text("TOOLHUB_OIDC_CLIENT_ID")
OIDC_CLIENT_SECRET = environment.text("TOOLHUB_OIDC_CLIENT_SECRET")
OIDC_ROLES = environment.pairs(
    "TOOLHUB_OIDC_ROLES", "reviewer=finance", "reviewer", "auditor", "admin"
)
OIDC_GROUPS = environment.pairs("TOOLHUB_OIDC_GROUPS", "finance=ID")
PASSWORDS = environment.choice("TOOLHUB_PASSWORDS", "on", "off") == "on"
if not (PASSWORDS or OIDC_ISSUER):
    raise environment.BadSetting("TOOLHUB_PASSWORDS can be off only with TOOLHUB_OIDC_ISSUER set.")
FACTOR_REQUIRED = environment.choice("TOOLHUB_SECOND_FACTOR", "optional", "required") == "required"

SLACK_BOT_TOKEN, SLACK_APP_TOKEN = environment.slack_tokens()
SLACK_API_URL = environment.slack_api_url()

DEBUG = False
SECRET_KEY = environment.secret_key(HOME)
SIGNING_KEY = environment.text("TOOLHUB_SIGNING_KEY")
DATABASES = {"default": environment.database(HOME)}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "toolhub.urls"
APPEND_SLASH = False
DATA_UPLOAD_MAX_MEMORY_SIZE = MAX_REQUEST_BYTES
TIME_ZONE = "UTC"
USE_I18N = False

_public = environment.public_url()
PUBLIC_URL = f"{_public.scheme}://{_public.netloc}" if _public else ""
LOCAL_URL = "http://127.0.0.1:8000"  # For links when there is no other. `serve` puts in its own.
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]"]
if _public and _public.hostname:
    ALLOWED_HOSTS.append(f"[{_public.hostname}]" if ":" in _public.hostname else _public.hostname)
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = PUBLIC_URL.startswith("https:")
SECURE_HSTS_SECONDS = 365 * 24 * 3600 if SESSION_COOKIE_SECURE else 0
# The proxy redirects to https, since probes come by http. Subdomains, and so the browsers' preload
# list, are not Toolhub's to speak for.
_LEFT_TO_THE_PROXY = ["security.W005", "security.W008", "security.W021"]
SILENCED_SYSTEM_CHECKS = _LEFT_TO_THE_PROXY if SESSION_COOKIE_SECURE else []
SESSION_COOKIE_NAME = "toolhub_session"
# The provider is asked about someone only as they sign in, so with one that happens more often.
SESSION_COOKIE_AGE = environment.count(
    "TOOLHUB_SESSION_SECONDS", (12 if OIDC_ISSUER else 7 * 24) * 3600
)
CSRF_COOKIE_NAME = "toolhub_csrf"
CSRF_COOKIE_HTTPONLY = True
CSRF_FAILURE_VIEW = "toolhub.server.errors.stale_form"

INSTALLED_APPS = [
    "toolhub.ops",
    "toolhub.ops.refused_commands",
    "approvals",
    "agents",
    "agents.mcp",
    "agents.runs",
    "toolhub.sources",
    "toolhub.calls",
    "toolhub.audit",
    "django.contrib.admin.apps.SimpleAdminConfig",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "allauth",
    "agents.identity.allauth_apps.Factors",
    *(["agents.identity.allauth_apps.SignOn"] if OIDC_ISSUER else []),
    "axes",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "toolhub.server.middleware.guard",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "approvals.dashboard.components.repeated_forms.once",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "approvals.dashboard.access.back_to_a_page",
    "axes.middleware.AxesMiddleware",
    "toolhub.server.middleware.DatabaseOutage",
]
# The API has no static files, sessions, forms or sign-in.
API_MIDDLEWARE = [name for name in MIDDLEWARE if ".security." in name or "toolhub" in name]

# A wheel carries the templates inside the package; a checkout has them beside it.
_package = Path(__file__).resolve().parent
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [
            next(filter(Path.is_dir, [_package / "templates"]), _package.parent / "templates")
        ],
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

STATIC_URL = "/static/"
WHITENOISE_USE_FINDERS = True

AUTH_USER_MODEL = "agents.Person"
AUTHENTICATION_BACKENDS = [
    "axes.backends.AxesStandaloneBackend",
    "django.contrib.auth.backends.ModelBackend",
]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]
LOGIN_URL = "/login"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = "/login"

MIGRATION_MODULES = {"socialaccount": None}  # A person's own row holds their issuer and subject.
SOCIALACCOUNT_ADAPTER = "agents.identity.oidc.Connections"
MFA_ADAPTER = "agents.identity.allauth_factors.Adapter"
MFA_RECOVERY_CODE_DIGITS = 12
MFA_TOTP_TOLERANCE = 1  # The codes before and after the current one work too.
MFA_WEBAUTHN_USER_VERIFICATION = "preferred"
ACCOUNT_USER_MODEL_USERNAME_FIELD = "name"

AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=15)
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_USERNAME_FORM_FIELD = "username"
AXES_USERNAME_CALLABLE = "agents.identity.lockout.lockout_name"
AXES_LOCKOUT_CALLABLE = "approvals.dashboard.sign_in.first_step.locked_out"
AXES_RESET_ON_SUCCESS = True
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = False

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": ["agents.api.authentication.BearerKey"],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_CONTENT_NEGOTIATION_CLASS": "agents.api.responses.AlwaysJSON",
    "DEFAULT_SCHEMA_CLASS": "drf_spectacular.openapi.AutoSchema",
    "EXCEPTION_HANDLER": "agents.api.problems.handle_exception",
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Toolhub",
    "DESCRIPTION": "Agents submit tool calls; people decide; workers run what was allowed.",
    "VERSION": __version__,
    "OAS_VERSION": "3.1.0",
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_AUTHENTICATION": [],
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "POSTPROCESSING_HOOKS": [],
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"masking": {"()": f"toolhub.logs.{'JSON' if LOG_FORMAT == 'json' else 'Text'}"}},
    "filters": {
        # Django logs every 5xx as an error, even a probe's "not ready yet".
        "crashes": {"()": "django.utils.log.CallbackFilter", "callback": lambda one: one.exc_info}
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "masking"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {
        "toolhub": {"level": "INFO"},
        "django": {"level": "ERROR", "handlers": []},
        "django.request": {"filters": ["crashes"]},
        "axes": {"level": "ERROR"},
    },
}
