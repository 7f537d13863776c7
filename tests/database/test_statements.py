from toolhub.calls.models import Call
from toolhub.database import statements
from toolhub.database.statements import Select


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


def test_an_update_says_whether_it_met_its_row(hub):
    call = hub.submit()
    call.dispatches = 7

    assert not statements.write(statements.update(call, ["dispatches"], revision=2))
    assert hub.get(call).dispatches == 0
    assert statements.write(statements.update(call, ["dispatches"], revision=1))
    assert hub.get(call).dispatches == 7
