"""A SQLite store that is damaged, deleted or read-only."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from tests.builders import request, response, user
from tests.harness import TURNGUARD, eventually, json_lines
from tests.store.formats import restore
from turnguard.store.database import FILE_NAME
from turnguard.store.private import KEY_FILE

NOTES = b"These are my notes. " * 500


def overwrite(path):
    path.write_bytes(NOTES)


def cut_short(path):
    os.truncate(path, 6000)


def spoil_pages(path):
    with closing(sqlite3.connect(path)) as db:
        (page,) = db.execute("SELECT rootpage FROM sqlite_master WHERE name = 'pieces'").fetchone()
    with path.open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(NOTES[:4096])


def drop_a_table(path):
    with closing(sqlite3.connect(path)) as db:
        db.execute("DROP TABLE exchanges")


async def is_stored(proxy, cli):
    answer = await proxy.post(request(user("Hi")))
    assert answer.status == 200
    return await eventually(lambda: answer.id in cli("log", "--all", "--json").stdout)


@pytest.mark.parametrize("damage", [overwrite, cut_short, spoil_pages, drop_a_table])
async def test_a_damaged_file_is_set_aside(api, start_proxy, serve, cli, data_dir, damage):
    api.otherwise = response("Hello.")
    await (await start_proxy()).stop()
    damage(data_dir / FILE_NAME)
    size = (data_dir / FILE_NAME).stat().st_size

    proxy = await serve()

    assert await is_stored(proxy, cli)
    (said,) = await eventually(lambda: proxy.logged("store_damaged"))
    assert (data_dir / said["kept_as"]).stat().st_size >= size


async def test_a_file_that_is_emptied_while_serving_is_begun_anew(api, serve, cli, data_dir):
    proxy, api.otherwise = await serve(), response("Hello.")
    assert await is_stored(proxy, cli)

    os.truncate(data_dir / FILE_NAME, 0)

    await eventually(lambda: proxy.logged("store_damaged"))
    assert await is_stored(proxy, cli)


async def test_a_deleted_folder_gets_its_key_back(api, proxy, data_dir):
    key = (data_dir / KEY_FILE).read_bytes()

    # Deleting it in place could fail halfway, since the proxy soon puts files back.
    shutil.rmtree(data_dir.rename(data_dir.with_name("deleted")))

    await eventually((data_dir / KEY_FILE).exists)
    assert (data_dir / KEY_FILE).read_bytes() == key


def read_only(data_dir, *arguments):
    """Root may write anywhere, unless it gives that up."""
    powerless = ["setpriv", "--bounding-set", "-dac_override"] if os.geteuid() == 0 else []
    for path in (*data_dir.iterdir(), data_dir):
        path.chmod(path.stat().st_mode & 0o555)
    before = {path: path.read_bytes() for path in data_dir.iterdir()}
    command = [*powerless, *TURNGUARD, *arguments, "--data-dir", data_dir]
    done = subprocess.run(command, capture_output=True, text=True)
    assert {path: path.read_bytes() for path in data_dir.iterdir()} == before
    return done


@pytest.mark.slow
def test_a_read_only_store_of_format_1_is_searched_and_left_as_it_is(data_dir):
    restore("1-varied.sql", data_dir)

    found = read_only(data_dir, "log", "--json", "--search", "credit balance")

    assert [record["status"] for record in json_lines(found.stdout)] == [400]
    assert "readonly" in read_only(data_dir, "prune", "--retention", "0").stderr


@pytest.mark.slow
@pytest.mark.parametrize("is_running", [False, True])
async def test_a_read_only_copy_is_read(api, proxy, data_dir, tmp_path, is_running):
    api.otherwise = response("Hello.")
    record = await proxy.stored(await proxy.post(request(user("zebrafish"))))
    if not is_running:
        await proxy.stop()
    copy = shutil.copytree(data_dir, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))

    assert json_lines(read_only(copy, "log", "--json", "--search", "zebrafish").stdout) == [record]
