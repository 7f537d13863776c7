"""Give a new key again to the request that made it, in case the first reply was lost.

The key is kept encrypted under the request itself, including the admin's token, which Toolhub does
not store. So neither the database nor the secret key is enough to read it.
"""

import base64
from collections.abc import Callable
from datetime import timedelta

from cryptography.fernet import Fernet, InvalidToken
from django.db import transaction
from django.utils import timezone
from rest_framework.request import Request

from agents.api import bodies
from agents.api.authentication import caller_of, key_in
from agents.identity import keys
from agents.models import Key
from toolhub.calls import policies
from toolhub.calls.crypto import keyed_hash
from toolhub.calls.refusals import Conflict

REPEATABLE_FOR = timedelta(hours=24)


@transaction.atomic
def issue_once(request: Request, body: bodies.Body, issue: Callable[[], str]) -> tuple[str, bool]:
    """Return the key that `issue` makes, or made for this request before, and whether it is new."""
    if not (name := bodies.idempotency_key_of(request)):
        return issue(), True
    request_hash = keyed_hash("key request", [caller_of(request).pk, name])
    whole = [key_in(request.headers["Authorization"]), name, request.path_info, body.model_dump()]
    cipher = Fernet(base64.urlsafe_b64encode(bytes.fromhex(keyed_hash("key reply", whole))))
    policies.lock_installation()
    if not (earlier := Key.objects.filter(request_hash=request_hash).first()):
        secret = issue()
        sealed = cipher.encrypt(secret.encode()).decode()
        keys.stored(secret).update(request_hash=request_hash, sealed=sealed)
        return secret, True
    try:
        secret = cipher.decrypt(earlier.sealed).decode()
    except InvalidToken:
        raise Conflict("This Idempotency-Key was used with another request or token.") from None
    if not earlier.is_live or timezone.now() - earlier.created_at > REPEATABLE_FOR:
        raise Conflict(
            f"This request made the key {earlier}, which has ended or is too old to be shown "
            "again. Make a new one, with a new Idempotency-Key."
        )
    return secret, False
