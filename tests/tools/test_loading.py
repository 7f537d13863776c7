import sys
from pathlib import Path

import pytest

from toolhub import ToolRegistry, ToolSet, define_tool
from toolhub.tools.loading import LoadError, Toolbox, load

HEAD = "from toolhub import ToolRegistry, ToolSet, define_tool\n"


def source(name):
    return f"{HEAD}@define_tool\ndef {name}(ctx): return dict(ctx.bound)\n"


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def write(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode())
        return str(path)

    yield write
    for name, module in list(sys.modules.items()):
        if Path(vars(module).get("__file__") or "/").is_relative_to(tmp_path):
            del sys.modules[name]


def names(*specs):
    return list(load(specs).tools())


def failure(*specs):
    with pytest.raises(LoadError) as caught:
        load(specs)
    return str(caught.value)


def test_a_spec_is_a_path_a_module_or_an_attribute_of_either(write):
    groups = "group = ToolSet('s', [a, define_tool(lambda: 1, name='b')])\n"
    groups += "live = ToolRegistry([define_tool(lambda: 1, name='c')])\n"
    path = write("shop_tools.py", source("a") + groups)
    assert names(path) == names("shop_tools") == names(path, " shop_tools") == ["a", "b", "c"]
    assert names("shop_tools:group") == names("shop_tools.py:group") == ["a", "b"]


def test_a_file_imports_its_neighbours(write):
    write("folder/near_by.py", source("a"))
    assert names(write("folder/my-tools.py", "from near_by import a")) == ["a"]


@pytest.mark.parametrize("name", ["json", "email", "colorsys"])
def test_a_file_named_like_another_module_does_not_replace_it(write, name):
    path = write(f"{name}.py", source("a"))
    assert names(path, path) == ["a"]
    assert __import__(name).__file__ != path


def test_files_of_one_name_in_two_folders_both_load(write):
    assert names(write("x/same.py", source("a")), write("y/same.py", source("b"))) == ["a", "b"]


def test_a_file_from_windows_loads(write):
    assert names(write("windows.py", "\ufeff" + source("a").replace("\n", "\r\n"))) == ["a"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("def broken(:", "SyntaxError"),
        ("import not_installed", "ModuleNotFoundError: No module named 'not_installed'"),
        ("raise SystemExit('no key')", "SystemExit: no key"),
        ("define_tool(lambda: 1)", "DefinitionError: Tool '<lambda>'"),
    ],
)
def test_a_file_that_fails_gives_its_line_and_cause(write, line, cause):
    path = write("failing.py", HEAD + line)
    assert f"{path}, line 2: {cause}" in failure(path)


def test_a_failure_in_a_neighbour_names_both_files(write):
    neighbour, path = write("near_by.py", "\n\n1 / 0"), write("entry.py", "import near_by")
    assert f"{neighbour}, line 3 (reached from {path}, line 1): ZeroDivisionError" in failure(path)


def test_a_spec_that_offers_nothing_says_so(write):
    write("empty_tools.py", "number = 1")
    assert "no tools file at" in failure("absent.py")
    assert "No module named 'absent'" in failure("absent")
    assert "has no tools" in failure("empty_tools")
    assert "nothing named 'other'" in failure("empty_tools:other")
    assert "is not a tool" in failure("empty_tools:number")


def test_two_tools_of_one_name_are_refused_with_both_places(write):
    one, other = write("first.py", source("a")), write("second.py", source("a"))
    assert f"one from {one}:2 and one from {other}:2" in failure(one, other)


def test_a_bound_tool_stands_in_for_its_original(write):
    tools = load([write("binding.py", source("a") + "b = a.bind(x=1)")]).tools()
    assert ToolSet("set", tools.values()).call("a") == {"x": 1}


def test_a_toolbox_follows_its_registries_but_not_into_a_clash(caplog):
    fixed, added, clashing = (define_tool(lambda: 1, name=name) for name in "aba")
    registry = ToolRegistry()
    toolbox = Toolbox([fixed, registry])
    assert toolbox.tools() is toolbox.tools()
    registry.add(added)
    assert toolbox.tools() == {"a": fixed, "b": added}
    registry.add(clashing)
    assert toolbox.tools() == {"a": fixed, "b": added}
    assert "Two tools are named 'a'" in caplog.text
    registry.remove("a")
    registry.remove("b")
    assert toolbox.tools() == {"a": fixed}
