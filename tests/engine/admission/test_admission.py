"""What no emulator can be made to do."""

from chaosdyn.dynamo.actions import Outcome
from chaosdyn.dynamo.replies import SERVICE, Reply, server_error
from chaosdyn.engine.engine import Engine
from chaosdyn.policy.schema import Policy
from tests.support.fake_upstream import FakeUpstream
from tests.support.tables import item

DENIED = Reply.error(SERVICE + "AccessDeniedException", "no")


def backend(**options):
    engine = Engine(Policy(capacity=[{"maximum": {"read": 3, "write": 3}}]))
    engine.clock.set_manual(True)
    return FakeUpstream(engine, **options)


def units(upstream):
    table = upstream.engine.admission.status()[0]
    return table.read_units, table.write_units


def batch(count):
    return {"T": [{"PutRequest": {"Item": item(pk=f"k{n}")}} for n in range(count)]}


def test_a_batch_that_cannot_be_edited_passes_or_throttles_whole():
    upstream = backend(can_edit=False)
    assert upstream.run("BatchWriteItem", RequestItems=batch(5)).reply.status == 200
    assert upstream.run("BatchWriteItem", RequestItems=batch(5)).reply.error_code() == "ThrottlingException"
    assert (upstream.forwarded, units(upstream)) == ([{"RequestItems": batch(5)}], (0, 5))


def test_an_unknown_outcome_keeps_its_charge_and_a_refusal_does_not():
    for answer, outcome, charged in ((server_error(), Outcome.UNKNOWN, 3), (DENIED, Outcome.REFUSED, 0)):
        upstream = backend(PutItem=answer)
        for _ in range(3):
            assert upstream.run("PutItem", TableName="T", Item=item(pk="k")).call.actions[0].outcome is outcome
        assert units(upstream) == (0, charged)
        event = upstream.run("PutItem", TableName="T", Item=item(pk="k"))
        assert (event.reply.error_code() == "ThrottlingException") == bool(charged)


def test_what_the_backend_leaves_unprocessed_is_refunded():
    upstream = backend(BatchWriteItem={"UnprocessedItems": batch(2)})
    upstream.run("BatchWriteItem", RequestItems=batch(3))
    assert units(upstream) == (0, 1)


def test_without_its_own_reads_it_charges_what_it_can_see_and_says_so():
    upstream = backend(GetItem=DENIED)
    event = upstream.run("PutItem", TableName="T", Item=item(pk="k", pad="x" * 1500))
    assert (event.unmodelled, units(upstream)) == ((("T", "read_denied"),), (0, 2))

    upstream = backend(GetItem={"Item": item(pad="x" * 5000)}, BatchGetItem=DENIED)
    event = upstream.run("GetItem", TableName="T", Key=item(pk="k"), ProjectionExpression="pad")
    assert (event.reply.status, event.unmodelled, units(upstream)) == (200, (("T", "read_denied"),), (1, 0))


def test_a_plain_read_is_never_read_again():
    upstream = backend(Scan={"Items": [item(pk="k")], "Count": 1, "ScannedCount": 1})
    upstream.run("Scan", TableName="T", FilterExpression="attribute_exists(pk)")
    upstream.run("GetItem", TableName="T", Key=item(pk="k"), ProjectionExpression="pad")
    assert upstream.reads == ["DescribeTable"]


def test_a_malformed_item_goes_on_to_the_backend():
    upstream = backend()
    event = upstream.run("PutItem", TableName="T", Item=item(pk="k") | {"bad": {"N": 1}})
    assert (len(upstream.forwarded), event.unmodelled) == (1, (("T", "malformed_request"),))
