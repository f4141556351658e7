"""Addresses of several servers, and what is concluded from sentinels' and shards' reports."""

import pytest

from agenttrace import Refused
from agenttrace.graph.database import sentinels, shards
from agenttrace.graph.database.sentinels import Report
from agenttrace.system.addresses import Place, group_in
from agenttrace.system.settings import Settings

A, B, C = (Place(name, 6379) for name in "abc")
WELL = Report(A, 4, frozenset({"master"}), 0, 2500, replicas=2, sentinels=3, quorum=2)


def flagged(*flags):
    return WELL._replace(flags=frozenset({"master", *flags}))


def test_an_address_names_servers_a_login_and_options():
    group = group_in("rediss+sentinel://u:p%40ss@a:1, [::1],a:1/my-db/?wait_for=2&ssl_ca_certs=/c")
    assert (group.places, group.name, group.wait_for) == ((("a", 1), ("::1", 26379)), "my-db", 2)
    assert group.url_of(group.places[1]) == "rediss://u:p%40ss@[::1]:26379?ssl_ca_certs=%2Fc"
    assert group.server_login == {"username": "u", "password": "p@ss"}
    assert group.sentinel_login["password"] == "p@ss"
    assert group_in("redis+sentinel://:p@a/n?sentinel_password=q").sentinel_login["password"] == "q"
    assert group_in("redis+cluster://a,b:7001/").places == (("a", 6379), ("b", 7001))
    assert group_in("redis://:a+b@host") is None


@pytest.mark.parametrize(
    ("variable", "url", "words"),
    [
        ("GRAPH", "redis+sentinel://a:1,b:2", "must end in /NAME"),
        ("GRAPH", "redis+sentinel://a:1/name/0", "must end in /NAME"),
        ("GRAPH", "redis+sentinel://a:1;b:2/n", "HOST:PORT,HOST:PORT"),
        ("GRAPH", "redis+sentinel://a:1,/n", "HOST:PORT,HOST:PORT"),
        ("GRAPH", "redis+sentinel://a:99999/n", "HOST:PORT,HOST:PORT"),
        ("GRAPH", "redis+sentinel://:hun/ter2@a:1/n", "%2F"),
        ("GRAPH", "redis+sentinel://a:1/n?wait_for=0", "a number from 1"),
        ("GRAPH", "redis+sentinel://a:1/n?waitfor=2", "no option 'waitfor'"),
        ("GRAPH", "redis+sentinel://a:1/n?ssl_ca_certs=x", "no option 'ssl_ca_certs'"),
        ("GRAPH", "redis+cluster://a:1/n", "nothing follows"),
        ("GRAPH", "sentinel://a:1/n", r"redis\+sentinel:// or redis\+cluster://"),
        ("BROKER", "redis+cluster://a:1", r"unix:// or redis\+sentinel://"),
    ],
)
def test_a_wrong_address_is_refused_without_its_password(tmp_path, variable, url, words):
    variables = {f"AGENTTRACE_{name}_URL": "redis://a" for name in ("GRAPH", "BROKER")}
    variables |= {f"AGENTTRACE_{variable}_URL": url, "AGENTTRACE_HOME": str(tmp_path)}
    with pytest.raises(Refused, match=f"AGENTTRACE_{variable}_URL.*{words}") as refusal:
        Settings.from_environment(variables)
    assert "hun" not in str(refusal.value)


@pytest.mark.parametrize(
    ("reports", "doubt", "loss"),
    [
        ([WELL, WELL], "", ""),
        ([WELL, WELL, flagged("s_down", "disconnected")], "", ""),
        ([WELL], "only 1 of the 3", ""),
        ([], "no sentinel", ""),
        ([WELL, WELL._replace(unanswered_ms=700), flagged("s_down")], "only 1 of the 3", ""),
        ([WELL, WELL, flagged("failover_in_progress")], "under way", ""),
        ([WELL, WELL, WELL._replace(primary=B, epoch=5)], "", "b:6379 has replaced"),
        ([WELL, WELL._replace(primary=B, epoch=3)], "only 1 of the 3", ""),
    ],
)
def test_a_primary_is_trusted_only_if_most_sentinels_see_it_and_none_replaces_it(
    reports, doubt, loss
):
    found = sentinels.standing_in(reports, A, epoch=4)
    assert (doubt in found.doubt, loss in found.loss) == (True, True)
    assert (bool(found.doubt), bool(found.loss)) == (bool(doubt), bool(loss))


@pytest.mark.parametrize(
    ("reports", "words"),
    [
        ([WELL] * 3, None),
        ([WELL] * 2, "Only 2 of the 3"),
        ([WELL._replace(sentinels=2)] * 2, "too few"),
        ([WELL._replace(quorum=1)] * 3, "Set it to 2"),
        ([WELL._replace(down_after_ms=1000)] * 3, "2500 or more"),
    ],
)
def test_risky_sentinels_are_warned_of(reports, words):
    assert [words in text for text in sentinels.warnings_in(reports)] == [True] * bool(words)


def views(**listings):
    return {(at := Place(name, 6379)): shards.nodes_in(text, at) for name, text in listings.items()}


LISTING = """\
1 10.0.0.1:6379@16379,a master - 0 0 1 connected 0-99 7000 [7000->-2]
2 10.0.0.2:6379@16379,b master - 0 0 2 connected 100-6999
3 10.0.0.3:6379@16379,c master - 0 0 3 connected 7001-16383
4 10.0.0.4:6379@16379 slave 1 0 0 1 connected
"""


def test_the_slots_and_names_of_a_cluster_are_read():
    first, *_, replica = shards.nodes_in(LISTING, B)
    assert (first.place, [first.has(n) for n in (99, 100, 7000)]) == (A, [True, False, True])
    assert (replica.place.host, replica.follows) == ("10.0.0.4", "1")
    assert shards.nodes_in("1 :7@17 myself,master - 0 0 0 connected 0-9", B)[0].place == ("b", 7)


def test_a_shard_is_trusted_only_if_most_primaries_see_it_and_none_knows_a_later_one():
    failing = LISTING.replace(",a master", ",a master,fail?")
    replaced = LISTING.replace(" 0-99 7000 [7000->-2]", "").replace(
        "slave 1 0 0 1 connected", "master - 0 0 4 connected 0-99 7000"
    )
    assert not any(shards.standing_in(views(a=LISTING, b=LISTING, c=failing), "1"))
    assert shards.standing_in(views(a=LISTING, b=failing, c=failing), "1").doubt
    assert shards.standing_in(views(a=LISTING), "1").doubt
    assert shards.standing_in(views(a=LISTING, b=LISTING, c=replaced), "1").loss


def test_a_cluster_that_has_used_up_its_replicas_still_waits_for_them():
    alone = LISTING.rpartition("4 10")[0]
    used_up = LISTING.replace("slave 1", "master,fail -")
    found = [shards.has_replicas(views(a=text)) for text in (LISTING, used_up, alone)]
    assert found == [True, True, False]
