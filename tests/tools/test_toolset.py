import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from toolhub import DefinitionError, ToolContext, ToolError, ToolRegistry, ToolSet, define_tool


def named(name):
    return define_tool(lambda: name, name=name)


@define_tool
def whoami(ctx: ToolContext):
    return {**ctx.bound, **ctx.context}


def test_bind_gives_a_new_tool_with_the_same_definition():
    bound = whoami.bind(token="demo-token", region="eu").bind(region="us")
    result = ToolSet("set", [bound]).call("whoami", context={"user": "u1"})
    assert result == {"token": "demo-token", "region": "us", "user": "u1"}
    assert ToolSet("set", [whoami]).call("whoami") == {}
    assert bound.definition == whoami.definition
    assert "demo-token" not in repr([bound, ToolContext(call_id="", agent="", bound=bound.bound)])


def test_a_set_lists_its_tools_in_order():
    tools = ToolSet("set", [named("b"), named("a")])
    assert [one["name"] for one in tools.definitions("anthropic")] == ["b", "a"]
    assert (len(tools), "a" in tools, tools.get("c")) == (2, True, None)
    with pytest.raises(ToolError, match="there are: b, a"):
        tools.call("c")


def test_a_duplicate_name_names_both_sources():
    other = define_tool(lambda: None, name="whoami")
    registry = ToolRegistry([whoami])
    for make in (lambda: ToolSet("set", [whoami, other]), lambda: registry.add(other)):
        with pytest.raises(DefinitionError) as caught:
            make()
        assert f"{whoami.source} and one from {other.source}" in str(caught.value)
    assert list(registry) == [whoami]


def test_a_plain_function_is_not_a_tool():
    with pytest.raises(DefinitionError, match="define_tool"):
        ToolSet("set", [named])


def test_acall_runs_an_async_tool_on_the_callers_loop():
    @define_tool
    async def loop_id():
        return id(asyncio.get_running_loop())

    async def main():
        tools = ToolSet("set", [loop_id, named("plain")])
        assert await tools.acall("loop_id") == id(asyncio.get_running_loop())
        assert await tools.acall("plain") == "plain"

    asyncio.run(main())


def test_a_registry_loses_no_change_under_threads():
    registry = ToolRegistry()
    tools = [named(f"t{number}") for number in range(200)]

    def churn(tool):
        registry.add(tool)
        assert tool in list(registry)
        assert registry.call(tool.name) == tool.name
        if tool in tools[::2]:
            assert registry.remove(tool.name) is tool

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(churn, tools))
    assert set(registry) == set(tools[1::2])
