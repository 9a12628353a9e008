"""The second story: an index that throttles its table."""

from dataclasses import dataclass
from itertools import count
from typing import Any

from botocore.exceptions import ClientError
from rich.text import Text

from chaosdyn.demo import orders
from chaosdyn.demo.orders import Orders, ShardedOrders
from chaosdyn.demo.stage import TICK, Stage

ORDERS_A_TICK = 11
TICKS_A_ROW = 5

_numbers = count()


@dataclass
class Tally:
    placed: int = 0
    throttled: int = 0
    worst_lag: float = 0.0
    error: Any = None


def tell(stage: Stage) -> None:
    stage.title(
        "2. The hot index",
        "Policy hot-status-index: a partition takes 50 writes a second, not 1,000.",
    )
    table = stage.create(orders.TABLE)

    stage.scene(f"{ORDERS_A_TICK / TICK:.0f} orders a second from as many customers, all with status PENDING")
    app = Orders(table)
    hot = _place_orders(stage, app, rows=7)
    stage.bug(hot.error, f"The index fell {hot.worst_lag:.1f} s behind, and then the table refused {hot.throttled}:")
    (reason,) = hot.error["throttlingReasons"]
    stage.console.print(Text(f"    {hot.error['Error']['Code']}: {reason['reason']}\n    {reason['resource']}", "red"))
    stage.works(app.count("PENDING") == hot.placed, f"It caught up with exactly the {hot.placed} that were accepted.")

    app = ShardedOrders(table)
    stage.scene(f"The same load, with the status spread over {app.shards} index keys")
    cured = _place_orders(stage, app, rows=4)
    all_there = not cured.throttled and app.count("PENDING") == cured.placed
    stage.works(all_there, f"All {cured.placed} were accepted, and the index kept up.")


def _place_orders(stage: Stage, app: Orders, rows: int) -> Tally:
    """Shows the index every half second: for `rows` rows under load, and then until it has caught up."""
    stage.console.print(Text("     time  placed  throttled  index lag", "dim"))
    tally = Tally()
    for row in range(1, rows + 20):
        placed, throttled = tally.placed, tally.throttled
        for _ in range(TICKS_A_ROW):
            for _ in range(ORDERS_A_TICK if row <= rows else 0):
                _place_one(app, tally)
            stage.wait(TICK)
        queues = stage.control("GET", "/api/status")["capacity"]
        lag = max(partition["queue_seconds"] for resource in queues for partition in resource["partitions"])
        tally.worst_lag = max(tally.worst_lag, lag)
        stage.console.print(
            Text.assemble(
                f"    {row * TICKS_A_ROW * TICK:3.1f} s  {tally.placed - placed:6}  ",
                (f"{tally.throttled - throttled:9}", "bold red" if tally.throttled > throttled else "dim"),
                f"  {lag:3.1f} s ",
                ("■" * round(lag * 15), "yellow"),
            )
        )
        if row >= rows and not stage.lag("Orders")["held_writes"]:
            break
    return tally


def _place_one(app: Orders, tally: Tally) -> None:
    number = next(_numbers)
    try:
        app.place(f"customer-{number}", f"order-{number}")
        tally.placed += 1
    except ClientError as error:
        if error.response["Error"]["Code"] != "ThrottlingException":
            raise
        tally.throttled += 1
        tally.error = error.response
