"""What a task's URL may reach. Every address here is a server that the test itself runs."""

import pytest

from influsub_al.errors import InputError
from influsub_al.label_studio.api import Api
from influsub_al.label_studio.media import TaskFetcher
from influsub_al.saved import downloads
from influsub_al.saved.downloads import Fetcher


def fetcher(api=None, **leave):
    """A function that gives one file, or raises its problem."""

    def fetch(location):
        (content,) = (TaskFetcher(api, **leave) if api else Fetcher(**leave))([location])
        if isinstance(content, InputError):
            raise content
        return content

    return fetch


def test_a_private_address_is_not_contacted_unless_allowed(website):
    website.pages["/a"] = b"hello"
    for url in (f"{website.url}/a", f"http://localhost:{website.server_port}/a"):
        with pytest.raises(InputError, match="--allow-private-urls"):
            fetcher()(url)
    assert not website.requests
    assert fetcher(private=True)(f"http://localhost:{website.server_port}/a") == b"hello"
    assert website.requests[0][1]["Host"] == f"localhost:{website.server_port}"


def test_the_token_goes_only_to_label_studios_own_files(website):
    other_host = f"http://localhost:{website.server_port}"
    website.pages |= {
        "/data/upload/a": b"a",
        "/data/moved": (302, {"Location": f"{other_host}/data/upload/a"}, b""),
    }
    api = Api(website.url, "secret", 1)
    assert fetcher(api)("/data/upload/a") == fetcher(api)(f"{website.url}/data/upload/a") == b"a"
    assert [headers["Authorization"] for _, headers in website.requests] == ["Token secret"] * 2
    for url in ("/data/moved", f"{website.url}/api/users/", "/data/../api/users/", "/data/%2e%2e/api/users/"):
        with pytest.raises(InputError, match="private address"):
            fetcher(api)(url)
    assert [path for path, _ in website.requests[2:]] == ["/data/moved"]
    assert fetcher(api, private=True)("/data/moved") == b"a"
    assert "Authorization" not in website.requests[-1][1]


def test_label_studios_files_are_found_under_a_prefix_and_under_its_other_name(website):
    website.pages["/studio/data/upload/a"] = b"a"
    outside = f"http://localhost:{website.server_port}/outside"
    fetch = fetcher(Api(f"{website.url}/studio/", "secret", 1, link_url=outside))
    assert (
        fetch("/studio/data/upload/a") == fetch("/data/upload/a") == fetch(f"{outside}/data/upload/a") == b"a"
    )


def test_local_files_need_a_folder_and_stay_inside_it(tmp_path):
    (folder := tmp_path / "allowed").mkdir()
    (folder / "a b.txt").write_text("inside")
    (outside := tmp_path / "outside.txt").write_text("outside")
    (folder / "link").symlink_to(outside)
    for location in ((folder / "a b.txt").as_uri(), str(folder / "a b.txt"), "a b.txt"):
        assert fetcher(files=str(folder))(location) == b"inside"
        with pytest.raises(InputError, match="--allow-files"):
            fetcher()(location)
    for location in (outside.as_uri(), "../outside.txt", "link"):
        with pytest.raises(InputError, match="not a file inside"):
            fetcher(files=str(folder))(location)


def test_limits_and_failures_are_named_without_the_url(website, monkeypatch):
    monkeypatch.setattr(downloads, "MAX_BYTES", 1_000_000)
    website.pages |= {
        "/big?key=k3y": b"x" * 1_000_001,
        "/loop?key=k3y": (302, {"Location": "/loop?key=k3y"}, b""),
    }
    for path, reason in (("/big", "larger than 1 MB"), ("/loop", "redirects"), ("/gone", "404")):
        with pytest.raises(InputError, match=reason) as error:
            fetcher(private=True)(f"{website.url}{path}?key=k3y")
        assert "k3y" not in str(error.value)
    assert fetcher()("data:text/plain;base64,aGk=") == b"hi"
