import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.builders import assistant, call, request, response, result, tool, user
from tests.harness import eventually
from tests.redaction.made_up import anthropic_key
from tests.stored import everything_stored
from turnguard.store.filter import Filter
from turnguard.store.limits import Limits
from turnguard.store.retention import prune
from turnguard.store.search import index
from turnguard.store.search.index import SearchIndex

SAID = (
    "Connection refused in src/app/main.py by mcp__github__create_issue. Ünïcode CAFÉ 100% 🔥 "
    "재고를 확인해주세요. 東京タワーの高さは？ ภาษาไทยง่าย Привет नमस्ते 12e45abc"  # noqa: RUF001
)
FOUND = [
    *("refused connection", "REFUS", '"connection refused"', "app/main.py", "create_issue"),
    *("cafe", "unicode", "100%", "🔥", "재고", "확인", unicodedata.normalize("NFD", "확인해")),
    *("タワー", "高", "ไทย", "привет", "नमस्ते", "12e4", "'refused'", "“refused”", '"refused'),
]
NOT_FOUND = [
    *('"refused connection"', '"refus"', "refused elsewhere", "고재", "main/app", "10%"),
    *("*", '"', "\0", "\udcff", "refused OR x", "NEAR(a b)", "a:* | !b", "x" * 5000, "assistant"),
]


def found(reader, search):
    return reader.ids(Filter(search=search))


@pytest.mark.parametrize("is_indexed", [True, False])
def test_words_are_found_alike_with_and_without_the_index(writer, reader, monkeypatch, is_indexed):
    if not is_indexed:
        monkeypatch.setattr(SearchIndex, "catch_up", lambda _: ())
    wanted = writer.write(request(user(SAID), assistant("Yes?"), user("Go on.")))
    writer.write(request(user("Hi")), response("Hello."))

    assert {search: found(reader, search) for search in FOUND + NOT_FOUND} == {
        **{search: [wanted] for search in FOUND},
        **{search: [] for search in NOT_FOUND},
    }


def test_a_message_is_found_where_it_was_said_and_not_where_it_was_resent(writer, reader):
    history, reply = [user("apples")], response("bananas", call(name="weigh", input={"of": "figs"}))
    first = writer.write(request(*history, tools=[tool("peel")], system="quinces"), reply)
    history += [assistant(*reply["content"]), user(result(content="cherries"))]
    second, retry = (writer.write(request(*history, system="quinces")) for _ in range(2))
    third = writer.write(request(*history, assistant("Done."), user("dates"), tools=[tool("peel")]))

    for word in ("apples", "bananas", "figs", "quinces", first):
        assert found(reader, word) == [first]
    assert found(reader, "cherries") == [second, retry]
    assert found(reader, "weigh") == found(reader, "peel") == [first]
    assert found(reader, "dates") == [third]
    assert reader.excerpts([first, second], "CHERR") == {second: "cherries"}


def test_a_shared_prompt_is_found_in_each_conversation(database, writer, reader):
    def opening(number, **fields):
        body = request(user(f"Question {number}"), system="Mind the quinces.")
        return writer.write(body, conversation=f"c{number}", tag=f"t{number % 2}", **fields)

    ids = [opening(0, age=9000), *map(opening, range(1, 10))]
    assert found(reader, "quinces") == ids
    assert reader.ids(Filter(search="quinces question", tag="t1")) == ids[1::2]

    prune(database, Limits(3600, 10**9))
    assert found(reader, "quinces") == ids[1:]


def test_a_request_id_is_found_however_it_is_pasted(writer, reader):
    error = {"type": "error", "error": {"message": "No."}, "request_id": "req_011CSHoEeqs5"}
    id = writer.write(request(), error, status=400, outcome="refused")

    for pasted in ("req_011CSHoEeqs5", '"req_011CSHoEeqs5",', "'request_id': 'req_011CSHoEeqs5'}"):
        assert found(reader, pasted) == [id]


def test_a_phrase_is_found_anywhere_in_a_long_text(writer, reader):
    id = writer.write(request(user(" ".join(f"the w{number}" for number in range(20_000)))))

    for search in ('"w999 the w1000"', '"the w19999"', "w0 w19999"):
        assert found(reader, search) == [id]


def test_a_search_never_takes_the_unfinished_result_of_another(writer, reader, monkeypatch):
    monkeypatch.setattr(SearchIndex, "catch_up", lambda _: ())
    id, read_documents, meanwhile = writer.write(request(user("lamp"))), index._documents, []

    def search_again_first(*arguments):
        monkeypatch.setattr(index, "_documents", read_documents)
        meanwhile.extend(found(reader, "lamp"))
        return read_documents(*arguments)

    monkeypatch.setattr(index, "_documents", search_again_first)

    assert found(reader, "lamp") == meanwhile == [id]


def test_searches_at_once_index_each_exchange_once(database, writer, reader):
    ids = [writer.write(request(user(f"lamp {number}"))) for number in range(20)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(found, [reader] * 4, ["lamp"] * 4)) == [ids] * 4

    prune(database, Limits(0, 10**9))
    with database.connect() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM said").scalar() == 0


@pytest.mark.parametrize("store", [{}])
def test_the_file_keeps_no_secret_and_no_word_of_a_pruned_exchange(
    database, writer, reader, data_dir
):
    secret = anthropic_key()
    for _ in range(2):
        writer.write(request(user(f"zebrafish {secret}")))
        assert found(reader, "zebrafish")
    assert secret[-20:].lower() not in everything_stored(data_dir).lower()

    prune(database, Limits(0, 10**9))
    kept = writer.write(request(user("lamp")))

    assert (found(reader, "zebrafish"), found(reader, "lamp")) == ([], [kept])
    database.close()
    assert "zebrafish" not in everything_stored(data_dir)


async def test_the_recorder_indexes_what_it_stores(api, start_proxy):
    proxy, api.otherwise = await start_proxy(), response("Hello.")
    await proxy.stored(await proxy.post(request(user("Hi"))))

    await eventually(lambda: SearchIndex(proxy.database).backlog() == 0)


async def test_without_content_only_the_record_is_searched(api, start_proxy):
    proxy, api.otherwise = await start_proxy(store_content=False), response("Hello.", call())
    record = await proxy.stored(await proxy.post(request(user("zebrafish"))))

    assert found(proxy.reader, "zebrafish") == found(proxy.reader, "hello") == []
    assert found(proxy.reader, "stock") == [record["id"]]
