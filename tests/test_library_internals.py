"""The undocumented names of libraries that Toolhub uses, and the libraries that it declares."""

import inspect
import pkgutil
import re
import sys
import tomllib
from functools import cache
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent
PACKAGES = ["toolhub", "agents", "approvals"]
CAPPED = [
    "billiard",
    "celery",
    "django",
    "django-allauth",
    "kombu",
    "psycopg",
    "pydantic",
    "uvicorn",
]

_CONNECTION = "django.db.backends.base.base:BaseDatabaseWrapper"
_HTTP = "uvicorn.protocols.http.httptools_impl"

# For each module of ours, the library's objects, and the words that must be in the source of each.
# A `def` shows that a method exists. A word in a caller shows that an override is still reached.
USES = {
    "agents/identity/allauth_apps.py": {
        "django.apps.registry:Apps": ".import_models(), all_models"
    },
    "agents/identity/allauth_factors.py": {
        "allauth.mfa.totp.internal.auth": "def generate_totp_secret, def validate_totp_code, "
        'def activate, "secret": encrypt(',
        "allauth.mfa.recovery_codes.internal.auth": "def activate, def get_unused_codes, "
        "def validate_code",
        "allauth.mfa.webauthn.internal.auth": "def begin_registration, def complete_registration, "
        'def begin_authentication, def complete_authentication, def add(, "name": name',
    },
    "agents/identity/oidc.py": {
        "allauth.socialaccount.internal.jwtkit": "def fetch_key, def lookup_kid_jwk",
        "allauth.socialaccount.providers.oauth2.provider": "def redirect(, pkce_code_verifier=, "
        "self.get_oauth2_adapter(",
        "allauth.socialaccount.providers.base.provider": "def unstash_redirect_state",
    },
    "toolhub/database/django_internals.py": {
        "django.db.models.query:QuerySet": "self._iterable_class, self._prefetch_related_lookups",
        "django.db.models.query": "class ModelIterable, class ValuesListIterable",
        "django.db.models.expressions": "class Col(, self.target",
        "django.db.models.base:ModelState": "adding =, db =, fields_cache =",
        "django.db.models.fields.mixins:FieldCacheMixin": "def cache_name",
        "django.db.models.sql:Query": "def get_compiler, def annotation_select, def add_extra, "
        "elide_empty, self.where, self.annotations, combinator =, distinct =, select_for_update =",
        "django.db.models.sql.compiler:SQLCompiler": "def get_converters, self.select, "
        "self.annotation_col_map, self.klass_info, "
        '"select_fields", "related_klass_infos", "reverse", "field"',
        "django.db.backends.base.schema:BaseDatabaseSchemaEditor": "def quote_value",
        _CONNECTION: "self.execute_wrappers, def queries_logged, def ensure_connection, "
        "def close_if_health_check_failed, def validate_no_broken_transaction, "
        "self.atomic_blocks, self.autocommit",
        "django.db.migrations.executor:MigrationExecutor": "self.loader, def migration_plan",
        "django.db.migrations.loader:MigrationLoader": "self.applied_migrations, self.graph, "
        "self.disk_migrations, def project_state, def get_migration(",
        "django.db.migrations.graph:MigrationGraph": ".nodes, def forwards_plan, def leaf_nodes",
    },
    "toolhub/database/postgresql/base.py": {
        _CONNECTION: "self._set_autocommit(, self._commit(), self.is_usable(), def chunked_cursor, "
        "self.get_new_connection(, self.create_cursor(, def wrap_database_errors, "
        "self._rollback(), def savepoint_rollback",
        "django.db.utils:DatabaseErrorWrapper": "self.wrapper.errors_occurred",
    },
    "toolhub/database/sqlite/base.py": {
        _CONNECTION: "self._start_transaction_under_autocommit(), self.errors_occurred, ops_class, "
        "self._commit(), self._rollback()",
        "django.db.transaction:Atomic": "connection.set_autocommit(True), connection.rollback()",
        "django.db.backends.sqlite3.operations:DatabaseOperations": (
            "def adapt_datetimefield_value, self.convert_datetimefield_value"
        ),
        "django.db.backends.sqlite3.base:DatabaseWrapper": "def is_in_memory_db",
    },
    "toolhub/server/edge/handlers.py": {
        "django.core.handlers.base:BaseHandler.load_middleware": "settings.MIDDLEWARE",
        "django.core.handlers.base:BaseHandler": "def get_response(",
        _CONNECTION: "def close_if_unusable_or_obsolete",
    },
    "the modules that read or copy rows with SQL of their own": {
        _CONNECTION: "self.in_atomic_block, self.needs_rollback, self.settings_dict, "
        "def constraint_checks_disabled, def check_constraints, def get_database_version",
        "django.db.models.sql:Query": "def sql_with_params",
        "django.db.backends.base.operations:BaseDatabaseOperations": "def sequence_reset_sql, "
        "def quote_name",
        "django.db.backends.base.introspection:BaseDatabaseIntrospection": "def table_names",
        "django.core.management.color": "def no_style",
    },
    "toolhub/database/postgresql/prepared.py": {
        "psycopg.errors": "def error_from_result",
        "psycopg.abc:Transformer": "def dump_sequence, def set_pgresult, def load_rows",
    },
    "toolhub/worker/pool/celery_internals.py": {
        "celery.apps.worker": "self.install_platform_tweaks(, install_worker_term_handler =",
        "celery.apps.worker:_shutdown_handler": "verbose=",
        "celery.platforms": "You're running the worker with superuser",
        "celery.concurrency.prefork:TaskPool": "P = self._pool = Pool(, self.shrink = P.shrink",
        "billiard.pool:Pool.shrink": "self._iterinactive(), worker.terminate_controlled()",
        "billiard.pool:Pool.grow": "self._processes += 1, self._putlock.grow()",
        "billiard.pool:Pool._create_worker_process": "self._pool.append(w)",
        "celery.concurrency.asynpool:AsynPool": "def _process_cleanup_queues",
        "billiard.process": "_mproc._current_process = process",
        "multiprocessing.process:current_process": "return _current_process",
    },
    "toolhub/worker/pool/parent.py": {
        "celery.worker.consumer:Consumer": "def add_task_queue, def cancel_task_queue, self.hub, "
        "self.pool",
        "celery.worker.consumer:Consumer.register_with_event_loop": "'register_with_event_loop'",
    },
    "toolhub/worker/pool/scaling.py": {
        "celery.concurrency.prefork:TaskPool": "self.grow =, self.maintain_pool =, "
        "def num_processes, 'processes': [p.pid for p in self._pool._pool]",
        "celery.worker.request:Request": "self.worker_pid = pid",
    },
    "toolhub/worker/footprint.py": {"billiard.util": "import cffi"},
    "toolhub/broker/kombu_internals.py": {
        "kombu.transport.virtual:Transport": "def _deliver, implements =",
        "kombu.connection:Connection": "self.transport.register_with_event_loop(",
        "kombu.transport.redis:Channel": "def _brpop_read, self._brpop_read",
        "kombu.transport.redis:Transport": "Channel = Channel",
    },
    "toolhub/server/edge/connections.py": {
        "uvicorn:Server": "with self.capture_signals(), await self.on_tick(counter), "
        "self.server_state.connections",
        f"{_HTTP}:HttpToolsProtocol": "self.connections.add(self), self.cycle, self.transport, "
        "def on_body, def on_headers_complete",
        f"{_HTTP}:RequestResponseCycle": "self.disconnected, self.response_complete, "
        "self.message_event",
    },
}


def _source_of(name):
    found = pkgutil.resolve_name(name)
    if not inspect.isclass(found):
        return inspect.getsource(found)
    # `inspect` would parse the whole module to find a class.
    module = inspect.getsource(sys.modules[found.__module__])
    return re.search(rf"^class {found.__name__}\b.*?(?=^class |\Z)", module, re.M | re.S)[0]


@pytest.mark.parametrize("user", USES)
def test_each_undocumented_name_that_we_use_is_still_there(user):
    missing = []
    for name, words in USES[user].items():
        try:
            source = _source_of(name)
        except (ImportError, AttributeError):
            missing.append(name)
        else:
            missing += [f"`{one}` in {name}" for one in words.split(", ") if one not in source]

    assert not missing, f"A library no longer has {'; '.join(missing)}. Adapt {user}."


def test_pydantic_can_still_be_made_to_ignore_a_finished_validator():
    from pydantic_core import SchemaValidator

    try:
        SchemaValidator({"type": "int"}, _use_prebuilt=False)
    except TypeError:
        pytest.fail("pydantic dropped _use_prebuilt. Adapt toolhub/tools/arguments/fail_fast.py.")


@cache
def source_files():
    paths = (path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    return {str(path.relative_to(ROOT)): path.read_text() for path in paths}


def imported_modules():
    """Yield each file with each top-level module that it imports."""
    for path, text in source_files().items():
        for name in re.findall(r"^ *(?:from (\w+)[\w.]* import |import (\w+)[\w.]*$)", text, re.M):
            yield path, "".join(name)


def requirements():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    lines = project["dependencies"] + extras["agent"] + extras["otel"] + extras["slack"]
    return {canonicalize_name(one.name): one for one in map(Requirement, lines)}


def test_every_library_that_we_import_is_declared():
    providers, declared = packages_distributions(), requirements().keys()
    undeclared = {
        name: path
        for path, name in imported_modules()
        if name not in {*sys.stdlib_module_names, *PACKAGES}
        and not declared & set(map(canonicalize_name, providers.get(name, [])))
    }

    assert not undeclared, "Add these to the dependencies in pyproject.toml."


@pytest.mark.parametrize("library", CAPPED)
def test_a_library_whose_internals_we_use_has_an_upper_bound(library):
    assert "<" in {one.operator for one in requirements()[library].specifier}
