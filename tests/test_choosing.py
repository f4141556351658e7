"""Which due tasks the coordinator offers."""

from agenttrace.coordinator.dispatch.offers import Backlog, choose, offer_id, queues_of
from agenttrace.graph.store.schedule.lanes import DueLane, DueTask, Member, Pace, Route
from agenttrace.plan.tools import ToolSpec
from agenttrace.states import Role


def lane(run, count=9, priority=0, in_flight=0, pool="default", tools=(), uses=()):
    route = Route(pool=pool, tools={Role.EXECUTOR: tools}, uses=uses)
    tasks = [DueTask(f"{run}{n}", f"{run}{n}", 0, priority) for n in range(count)]
    return DueLane(
        run=run,
        run_id=run,
        queue="",
        in_flight=in_flight,
        backlog=count,
        updated=0,
        role=Role.EXECUTOR,
        takes_resources=True,
        route=route,
        tasks=tasks,
    )


def queues(room, tools=()):
    known = {name: ToolSpec(name=name, parameters={}) for name in tools}
    member = Member(name="w", role="executor", host="", pid=0, pool="default", slots=9, tools=known)
    [queue] = queues_of([member]).values()
    queue.room = queue.batch_room = room
    return [queue]


def chosen(lanes, room, offered=(), free=None):
    offers = choose([Backlog("t", lanes, free or {})], queues(room), set(offered))
    return [task.id for offer in offers for task in offer.tasks]


def test_no_more_is_offered_than_there_is_room_for():
    assert chosen([lane("a")], room=2) == ["a0", "a1"]


def test_priority_goes_first_and_equals_take_turns():
    assert chosen([lane("a"), lane("b"), lane("c", 1, priority=1)], 5) == [
        "c0",
        "a0",
        "b0",
        "a1",
        "b1",
    ]


def test_a_run_with_less_in_flight_goes_first():
    assert chosen([lane("big", in_flight=2), lane("small")], 3) == ["small0", "small1", "big0"]


def test_one_tenants_priority_does_not_starve_another():
    backlogs = [Backlog("x", [lane("a", priority=99)], {}), Backlog("y", [lane("b")], {})]
    assert [offer.tenant for offer in choose(backlogs, queues(4), set())] == ["x", "y", "x", "y"]


def test_what_lacks_a_pool_a_tool_or_a_resource_crowds_nothing_out():
    parked = [
        lane("a", 9, 5, pool="gpu"),
        lane("b", 9, 5, tools=["x"]),
        lane("c", 9, 5, uses=["r"]),
    ]
    assert chosen([*parked, lane("d")], 2, free={"r": 0}) == ["d0", "d1"]


def test_an_outstanding_offer_is_not_repeated_and_counts_against_its_resource():
    due = lane("a", uses=["r"])
    assert chosen([due], 9, offered=[offer_id(due.tasks[0])], free={"r": 2}) == ["a1"]


def test_a_task_goes_to_the_workers_that_have_its_tool():
    plain, equipped = *queues(9), *queues(1, tools=["x"])
    offers = choose([Backlog("t", [lane("a", tools=["x"])], {})], [plain, equipped], set())
    assert [offer.queue for offer in offers] == [equipped.name] != [plain.name]


def test_quick_tasks_share_a_message_but_not_with_a_suspect_or_another_priority():
    due = lane("a", 6)
    due.pace = Pace("", 0.0001)
    due.tasks[2] = due.tasks[2]._replace(alone=1)
    due.tasks[5] = due.tasks[5]._replace(priority=-1)
    offers = choose([Backlog("t", [due], {})], queues(9), set())
    assert [len(offer.tasks) for offer in offers] == [2, 1, 2, 1]


def test_urgent_batches_keep_their_slots_from_less_urgent_tasks():
    urgent, [queue] = lane("a", 900, priority=9), queues(9)
    urgent.pace, queue.batch_room = Pace("", 0.005), 1
    offers = choose([Backlog("t", [urgent, lane("b")], {})], [queue], set())
    assert [offer.lane.run for offer in offers] == ["a"]
