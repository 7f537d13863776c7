import pytest


@pytest.fixture(autouse=True)
def home(settings, tmp_path):
    """Keys and the witness are files, which no rollback would undo."""
    settings.HOME = tmp_path / "home"
    settings.HOME.mkdir()
    return settings.HOME


@pytest.fixture
def auditor(hub):
    return hub.add_person("auditor", "auditor")
