"""Match the credentials that an admin gives to the security schemes of a document."""

import re
from pathlib import Path
from urllib.parse import urljoin

from toolhub.calls.refusals import Refusal
from toolhub.sources.http import headers
from toolhub.sources.mcp.config import references
from toolhub.sources.openapi.document import Part, Unusable, resolved


def read_headers(given: list[str]) -> dict[str, str]:
    """Read each `Name: value`."""
    split = (one.partition(":") for one in given)
    pairs = [(name.strip(), _expanded(value)) for name, _, value in split]
    if fault := next(headers.faults(pairs), None):
        raise Refusal(f"--header takes 'Name: value'. {fault}.")
    return dict(pairs)


def read_credentials(given: list[str], document: Part, url: str) -> dict[str, dict[str, str]]:
    """Read each `SCHEME=VALUE`. No message quotes what was given, as it may be the secret."""
    found = {}
    for one in given:
        scheme, _, value = (part.strip() for part in one.partition("="))
        if scheme not in (known := schemes_in(document)):
            raise Refusal(
                "--credential takes SCHEME=VALUE, and the document's security schemes are: "
                f"{', '.join(map(ascii, known)) or 'none'}. Send any other with --header."
            )
        use, value = use_of(scheme, document, url), _expanded(value)
        if not headers.VALUE.fullmatch(value):
            raise Refusal(f"The credential for {scheme} must be ASCII text on one line.")
        if use["in"] == "oauth" and ":" not in value:
            raise Refusal(f"Give the credential for {scheme} as CLIENT_ID:CLIENT_SECRET.")
        if use == {"in": "authorization", "name": "Basic"} and ":" not in value:
            raise Refusal(f"Give the credential for {scheme} as USER:PASSWORD.")
        if use["in"] == "authorization":
            value = re.sub(r"(?i)^bearer +", "", value)
        found[scheme] = use | {"value": value}
    return found


def schemes_in(document: Part) -> Part:
    components = resolved(document.get("components"), document, "`components`")
    return resolved(components.get("securitySchemes"), document, "`securitySchemes`")


def use_of(scheme: str, document: Part, url: str) -> dict[str, str]:
    """Return where a scheme's credential goes, and under what name or to which token URL."""
    written = resolved(schemes_in(document)[scheme], document, "a security scheme")
    kind, place, name = written.get("type"), written.get("in"), str(written.get("name", ""))
    if kind == "apiKey" and place in ("header", "query", "cookie"):
        if place != "query" and not headers.NAME.fullmatch(name):
            raise Unusable(f"{name[:100]!r} cannot be the name of a {place}")
        return {"in": place, "name": name}
    if kind == "http" and (word := str(written.get("scheme")).title()) in ("Basic", "Bearer"):
        return {"in": "authorization", "name": word}
    if kind in ("oauth2", "openIdConnect"):
        flows = resolved(written.get("flows"), document, "`flows`")
        if flow := resolved(flows.get("clientCredentials"), document, "a flow"):
            return {"in": "oauth", "name": urljoin(f"{url}/", str(flow.get("tokenUrl", "")))}
        return {"in": "authorization", "name": "Bearer"}  # The admin gives a token itself.
    raise Unusable(f"the security scheme {scheme[:100]!r} is of a kind that Toolhub cannot use")


def _expanded(value: str) -> str:
    try:
        return references.References(Path.cwd(), {}, expands=True).expand(value).strip()
    except references.Unusable as error:
        raise Refusal(f"{error}.") from None
