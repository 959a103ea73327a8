import asyncio
import errno
import fcntl
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.providers.contract import Contract, inspect, make_message, make_provider, send, send_all
from tidings.model.outcomes import Result


def board(folder, **settings):
    return make_provider("file", {"path": "data/board.jsonl", **settings}, folder=folder)


@pytest.fixture
def path(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data/board.jsonl"


class TestFile(Contract):
    type = "file"

    @pytest.fixture
    def far_end(self, tmp_path):
        return tmp_path

    def provider(self, folder):
        return board(folder, path="new/folders/board.jsonl")

    def everything_received(self, folder):
        return (folder / "new/folders/board.jsonl").read_text() if list(folder.iterdir()) else ""

    def texts(self, folder):
        return [json.loads(line)["text"] for line in self.everything_received(folder).splitlines()]


def test_a_torn_last_line_does_not_swallow_the_next(tmp_path, path):
    path.write_text('{"text": "half')
    send(board(tmp_path, payload='{"say": {{text}}}'), make_message("a\u2028b\x85c"))
    torn, whole = path.read_text().splitlines()
    assert (torn, json.loads(whole)) == ('{"text": "half', {"say": "a\u2028b\x85c"})


def test_concurrent_sends_share_one_fsync_that_precedes_their_outcome(tmp_path, path, monkeypatch):
    path.write_text("{}\n")
    provider, lines_on_disk, fsync = board(tmp_path), [], os.fsync

    def counted(descriptor):
        fsync(descriptor)
        lines_on_disk.append(path.read_text().count("\n"))

    async def send_one():
        await provider.send(make_message())
        return list(lines_on_disk)

    async def run():
        return await asyncio.gather(*(send_one() for _ in range(200)))

    monkeypatch.setattr(os, "fsync", counted)
    assert asyncio.run(run()) == [[201]] * 200


def test_several_writers_never_mix_their_lines(tmp_path, path):
    def write(letter):
        send_all(board(tmp_path), *(make_message(letter * 20_000) for _ in range(10)))

    with ThreadPoolExecutor() as pool:
        list(pool.map(write, "abc"))
    texts = sorted(json.loads(line)["text"] for line in path.read_text().splitlines())
    assert texts == [letter * 20_000 for letter in "abc" for _ in range(10)]


def test_a_lock_held_elsewhere_means_try_later(tmp_path, path):
    with path.open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        outcome = send(board(tmp_path, timeout="1s"))
    assert (outcome.result, outcome.nothing_sent, path.read_text()) == (Result.RETRY, True, "")


def test_a_failed_fsync_is_not_a_send(tmp_path, path, monkeypatch):
    def fail(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    outcome = send(board(tmp_path))
    assert (outcome.result, outcome.detail) == (Result.UNKNOWN, "writing the file failed: No space left on device")


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.symlink_to(path.with_name("target")),
        lambda path: path.mkdir(),
        lambda path: os.mkfifo(path),
        lambda path: (path.parent.rmdir(), path.parent.touch()),
    ],
    ids=["symlink", "folder", "pipe", "file as folder"],
)
def test_only_an_ordinary_file_is_written(tmp_path, path, spoil):
    spoil(path)
    outcome = send(board(tmp_path))
    assert outcome.result is Result.ACCOUNT_FAULT
    assert "board" not in outcome.detail
    assert inspect(board(tmp_path))["file"].status == "error"
    assert not path.with_name("target").exists()
