"""The first story: an index that lags."""

from typing import Any

from rich import box
from rich.live import Live
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from chaosdyn.demo import members
from chaosdyn.demo.members import CarefulMembers, EmailTaken, NaiveMembers
from chaosdyn.demo.stage import TICK, Stage


def tell(stage: Stage) -> None:
    stage.title("1. The sign-up race", "Policy signup-race: EmailIndex shows each write to Members 2 s late.")
    table = stage.create(members.TABLE)
    grace = _naive(stage, table)
    _careful(stage, table, grace)


def _naive(stage: Stage, table: Any) -> str:
    app = NaiveMembers(table)
    grace = app.sign_up("grace@old.test")
    stage.control("POST", "/api/release", {})

    stage.scene("The naive app trusts the index")
    first = app.sign_up("ada@example.test")
    stage.bug(app.find("ada@example.test") is None, "Ada signs up, and the next page can't find her account.")
    stage.wait(0.4)
    second = app.sign_up("ada@example.test")
    stage.bug(first != second, f"She tries again, and now has two: {first} and {second}.")
    stage.wait(0.4)
    app.change_email(grace, "grace@new.test")
    still_old = app.find("grace@old.test") and not app.find("grace@new.test")
    stage.bug(still_old, "Grace changes her email. The old one still resolves; the new one doesn't.")
    _watch_index_catch_up(stage, table)
    return grace


def _careful(stage: Stage, table: Any, grace: str) -> None:
    app = CarefulMembers(table, sleep=stage.wait)
    stage.scene("The careful app, under the same policy")
    alan = app.sign_up("alan@example.test")
    stage.works(app.get(alan), "Read your write from the base table: Alan's new account is there at once.")
    try:
        app.sign_up("alan@example.test")
        refused = False
    except EmailTaken:
        refused = True
    stage.works(refused, "A guard item in a transaction: his second sign-up is refused.")
    settled = app.find("grace@new.test")
    app.change_email(grace, "grace@new.test", "grace@newer.test")
    checked = settled and not app.find("grace@new.test")
    stage.works(checked, "Tolerate lag: settled accounts resolve, and an old email fails the check.")
    began = stage.now
    found = app.find_patiently("alan@example.test")
    stage.works(found, f"Query again with backoff: the index has Alan after {stage.now - began:.1f} s.")


def _watch_index_catch_up(stage: Stage, table: Any) -> None:
    began, history = stage.now, list[tuple[float, int, str]]()
    truth = _emails(table.scan(ConsistentRead=True))
    with Live(console=stage.console, auto_refresh=False) as live:
        for _ in range(50):
            behind, shown = stage.lag("Members")["held_writes"], _emails(table.scan(IndexName="EmailIndex"))
            moment = (stage.now - began, behind, shown)
            if not history or history[-1][1:] != moment[1:]:
                history.append(moment)
            ticking = [moment] if moment != history[-1] else []
            live.update(_view(truth, history + ticking), refresh=True)
            if not behind:
                break
            stage.wait(TICK)
    stage.console.line(1 if stage.console.is_terminal else 2)
    stage.works(shown == truth, "The index catches up, and shows the damage.")


def _emails(page: dict[str, Any]) -> str:
    return "  ".join(sorted(item["email"] for item in page["Items"]))


def _view(truth: str, moments: list[tuple[float, int, str]]) -> Padding:
    view = Table("", "behind", "holds", box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, header_style="dim")
    view.add_row("Members", "", truth)
    for seconds, behind, shown in moments:
        style = "yellow" if behind else "green"
        view.add_row(f"index at {seconds:.1f} s", Text(f"{'■' * behind:3} {behind}", style), Text(shown, style))
    return Padding(view, (1, 0, 0, 2), expand=False)
