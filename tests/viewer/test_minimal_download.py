import json

from tests import builders as b


async def test_an_incident_offers_its_minimal_export(api, proxy, viewer):
    api.otherwise = b.response("Four.")
    healthy = await proxy.post(b.request(b.user("Count the zebras.")))
    broken = await proxy.post(b.request(b.user("Zebras?"), b.assistant(b.call()), b.user("Well?")))
    await proxy.stored(broken)
    link = f"/exchanges/{broken.id}/export?format=minimal"

    small = await viewer.text(link)

    assert link in await viewer.text(f"/exchanges/{broken.id}")
    assert json.loads(small)["name"] == "tool-result-missing, minimal"
    assert "Zebras" not in small
    assert "no finding" in await viewer.text(link.replace(broken.id, healthy.id), status=404)
