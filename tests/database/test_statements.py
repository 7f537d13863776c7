import sys

import pytest
from django.db import DataError

from toolhub import urls  # noqa: F401 - it imports most modules
from toolhub.calls.models import Call
from toolhub.database import statements
from toolhub.database.statements import Select
from toolhub.server import jobs, serving  # noqa: F401


def fields_of(row):
    return {field.name: field.value_from_object(row) for field in row._meta.concrete_fields}


def test_a_compiled_query_gives_what_the_orm_does(hub, django_assert_num_queries):
    def query(call_id):
        return Call.objects.select_related("agent", "grant").filter(id=call_id)

    call = hub.run(hub.decide(hub.submit()))

    [found] = Select(query)(call.id)

    with django_assert_num_queries(0):
        assert (fields_of(found), found.grant) == (fields_of(call), None)
        agent = fields_of(found.agent)
    assert agent == fields_of(call.agent)


def test_a_new_row_has_the_defaults_that_django_gives_and_shares_none():
    one, other = (statements.new(Call, tool="refund") for _ in range(2))

    assert fields_of(one) == fields_of(Call(id=one.id, tool="refund"))
    assert one.id != other.id and one.rules is not other.rules
    with pytest.raises(TypeError, match="no column named agent"):
        statements.new(Call, agent=None)


def test_an_update_that_meets_no_row_is_an_error(hub):
    call = hub.submit()
    call.dispatches = 7

    with pytest.raises(DataError, match="without holding its lock"):
        statements.write(statements.update(call, ["dispatches"], revision=2))
    assert hub.get(call).dispatches == 0
    statements.write(statements.update(call, ["dispatches"], revision=1))
    assert hub.get(call).dispatches == 7


def test_every_select_in_the_source_is_supported(db):
    packages = ("toolhub.", "agents.", "approvals.")
    modules = [module for name, module in sys.modules.copy().items() if name.startswith(packages)]
    ours = {one for module in modules for one in vars(module).values() if type(one) is Select}

    assert len(ours) > 20
    assert all(one.compiled.sql for one in ours)
