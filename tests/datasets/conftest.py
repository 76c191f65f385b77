import pytest

from jssvm.datasets import download


@pytest.fixture(autouse=True)
def no_real_addresses(monkeypatch):
    """A test that wants to download must register an address on its own server."""
    monkeypatch.setattr(download, "SOURCES", {})


@pytest.fixture
def write(tmp_path):
    def write_file(name, text):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return write_file


@pytest.fixture
def refusal(write):
    """The message with which a reader refuses a file, checked to be one line that names it."""

    def message(reader, name, text, /, **options):
        path = write(name, text)
        with pytest.raises(ValueError) as caught:
            reader(path, **options)
        assert str(caught.value).startswith(f"{path}: ")
        assert "\n" not in str(caught.value)
        return str(caught.value).removeprefix(f"{path}: ")

    return message
