"""Read an OpenAPI document and an admin's options into a source's settings and tools."""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from toolhub.calls.refusals import Refusal
from toolhub.sources import drift
from toolhub.sources.http import address_guard
from toolhub.sources.http.template import Template
from toolhub.sources.http.tool import DEFAULT_TIMEOUT, MAX_TIMEOUT
from toolhub.sources.listing import FAULT, Listing
from toolhub.sources.models import Source
from toolhub.sources.observations import Observation, tidy
from toolhub.sources.openapi import credentials
from toolhub.sources.openapi.api import KIND, Api
from toolhub.sources.openapi.document import Part, Unusable, read
from toolhub.sources.openapi.operations import Describer, operations_in, server_of
from toolhub.tools import jsontext

MAX_OPERATIONS = 2000
MAX_CHARACTERS = 64 * 1024**2
MOST_FAULTS_LISTED = 20


@dataclass(frozen=True, kw_only=True, repr=False)
class Options:
    """The options of `toolhub source import`. docs/reference/openapi.md explains each."""

    name: str
    url: str | None
    only: list[str]
    read_only: list[str]
    credential: list[str]
    header: list[str]
    timeout: float | None


def load(path: Path, options: Options) -> tuple[Api, Observation, list[str]]:
    """Return the settings, the tools and notes for the admin. Nothing is saved."""
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", options.name):
        raise Refusal("A source's name is 1 to 40 letters, digits, '_' or '-'.")
    document = read(path)
    source = Source.objects.filter(name=options.name, transport=KIND).first()
    notes: list[str] = []
    try:
        api = _settings(document, options, source.api if source else None, notes)
        tools = _tools(document, api, options.only, source.names if source else {}, notes)
    except Unusable as error:
        raise Refusal(f"{path} cannot be used: {tidy(str(error))}.") from None
    if all(FAULT in described for described in tools.values()):
        causes = [tidy(f"{key} is left out: {one[FAULT]}") for key, one in tools.items()]
        nothing = f"{path} has no operation that can be used. Nothing was imported."
        raise Refusal("\n".join([nothing, *causes[:MOST_FAULTS_LISTED]]))
    about = info if isinstance(info := document.get("info"), dict) else {}
    identity = f"{about.get('title', '')} {about.get('version', '')}".strip()
    return api, Observation(tools, identity, error=""), notes + _missing_credentials(api, tools)


def _settings(document: Part, options: Options, saved: Api | None, notes: list[str]) -> Api:
    given = options.url or (saved.url if saved and saved.is_url_given else "")
    url = (given or server_of(document)).strip().rstrip("/")
    if options.url and url.count("/") == 2 and re.match("/[^/]", relative := server_of(document)):
        url += relative.rstrip("/")  # Such a document gives the path, and leaves out the host.
    if not given and "://" not in url:
        raise Refusal(
            "The document does not say where its API is. Give the address, as in "
            f"--url https://api.example.com{tidy(url) if url.startswith('/') else ''}"
        )
    if _checked_url(url, "The API's URL", notes).query:
        raise Refusal("The API's URL cannot have a query. Give a key with --credential.")
    timeout = saved.timeout if saved else DEFAULT_TIMEOUT
    api = Api(
        name=options.name,
        url=url,
        is_url_given=bool(given),
        read_only=[pattern.strip() for pattern in options.read_only],
        timeout=timeout if options.timeout is None else options.timeout,
        headers=credentials.read_headers(options.header) or (saved.headers if saved else {}),
        credentials=credentials.read_credentials(options.credential, document, url)
        or (saved.credentials if saved else {}),
    )
    if not 0 < api.timeout <= MAX_TIMEOUT:
        raise Refusal(f"--timeout must be more than 0 and at most {MAX_TIMEOUT} seconds.")
    if saved:
        _check_kept_secrets(document, options, api, saved)
    for one in api.credentials.values():
        if one["in"] == "oauth":
            _checked_url(one["name"], "The token URL", notes)
    return api


def _check_kept_secrets(document: Part, options: Options, api: Api, saved: Api) -> None:
    """Refuse to send a saved secret anywhere new, so that a changed document cannot take it."""
    has_moved = api.address != saved.address
    if has_moved and api.headers and not options.header:
        raise Refusal(f"Give --header again: the saved ones go only to {saved.address}.")
    for scheme, kept in ({} if options.credential else api.credentials).items():
        is_listed = scheme in credentials.schemes_in(document)
        use = credentials.use_of(scheme, document, api.url) if is_listed else {}
        if has_moved or kept | use != kept:
            raise Refusal(
                f"Give --credential again: {tidy(scheme)} would now be sent somewhere else "
                f"({tidy(use['name']) if use.get('in') == 'oauth' else api.address})."
            )


def _checked_url(url: str, what: str, notes: list[str]) -> Template:
    try:
        if (parsed := Template.parse(url)).placeholders:
            raise ValueError("it has a {variable} with no value")
        if warning := address_guard.check(parsed.host):
            notes.append(warning)
    except ValueError as error:
        raise Refusal(f"{what} cannot be used: {error}.") from None
    except address_guard.Refused as error:
        raise Refusal(str(error)) from None
    return parsed


def _tools(
    document: Part, api: Api, only: list[str], named: dict[str, str], notes: list[str]
) -> Listing:
    operations = operations_in(document)
    names = drift.names_on_accepting(Source(name=api.name, listed=operations, names=named))
    patterns = [pattern.strip() for pattern in only]
    for pattern in [*patterns, *api.read_only] if names else []:
        if not any(fnmatchcase(name, pattern) for name in names.values()):
            notes.append(f"{pattern} matches no tool. They have names like {min(names.values())}.")
    chosen = [key for key in operations if any(fnmatchcase(names[key], one) for one in patterns)]
    if patterns and not chosen:
        raise Refusal(" ".join(["--only leaves no operation.", *notes]))
    if len(chosen := chosen or list(operations)) > MAX_OPERATIONS:
        raise Unusable(f"it has over {MAX_OPERATIONS:,} operations; choose some with --only")
    describer, tools, size = Describer(document, api), {}, 0
    for key in chosen:
        tools[key] = describer.describe(operations[key])
        if (size := size + len(jsontext.dumps(tools[key]))) > MAX_CHARACTERS:
            limit = MAX_CHARACTERS // 1024**2
            raise Unusable(f"its tools take over {limit} MiB; choose some with --only")
    return tools


def _missing_credentials(api: Api, tools: Listing) -> list[str]:
    """Return a note if some operations ask for credentials, and get none."""
    requests = [described.get("request", {}) for described in tools.values()]
    choices = [one.get("security", [{}]) for one in requests if not api.schemes_for(one)]
    schemes = {scheme for choice in choices if all(choice) for one in choice for scheme in one}
    if api.headers or not (lacking := sorted(schemes - api.credentials.keys())):
        return []
    return [
        f"Some operations ask for a credential ({', '.join(lacking)}), and are sent without one. "
        f"Import again with --credential '{lacking[0]}=${{VARIABLE}}'."
    ]
