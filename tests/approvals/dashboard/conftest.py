import pytest
from django.test import Client


def signed_in_as(person):
    client = Client()
    client.force_login(person)
    return client


@pytest.fixture
def sign_in(hub):
    """Gives a client that is signed in as a new person with one role."""
    return lambda role: signed_in_as(hub.add_person(f"the-{role}", role))


@pytest.fixture
def reviewer(hub):
    return signed_in_as(hub.reviewer)


@pytest.fixture
def boss(hub):
    return hub.add_person("boss", "admin", "reviewer")


@pytest.fixture
def admin(boss):
    return signed_in_as(boss)
