import pytest

from rigfleet.domain.failure import Failure
from rigfleet.domain.settings import Secret
from rigfleet.resolve.secrets import read_secret


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")
    monkeypatch.delenv("UNSET", raising=False)
    (tmp_path / "windows.txt").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    (tmp_path / "two.txt").write_text("s3cret\nOTHER=injected\n")
    return tmp_path


@pytest.mark.parametrize(
    "secret", [("env", "KEY"), ("file", "windows.txt"), ("command", "cat windows.txt")]
)
def test_each_source_gives_the_bare_value(folder, secret):
    assert read_secret(Secret(*secret), folder) == "s3cret"


@pytest.mark.parametrize(
    ("secret", "message"),
    [
        (("env", "UNSET"), "UNSET is not set"),
        (("file", "absent"), "No such file"),
        (("file", "two.txt"), "several lines"),
        (("command", "cat two.txt; exit 3"), "exited with status 3"),
        (("command", "true"), "is empty"),
    ],
)
def test_a_bad_source_says_why_without_the_value(folder, secret, message):
    with pytest.raises(Failure, match=message) as failure:
        read_secret(Secret(*secret), folder)
    assert "s3cret" not in str(failure.value)
