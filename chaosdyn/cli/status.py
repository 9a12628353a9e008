"""chaosdyn status"""

import json
import time
from contextlib import suppress

import click

from chaosdyn.cli.admin import Admin, admin_option

REFRESH_SECONDS = 0.5


@click.command()
@click.option("--watch", "-w", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("--json", "as_json", is_flag=True, help="Print the status document. With --watch, one a line.")
@admin_option
def command(watch: bool, as_json: bool, admin: str) -> None:
    """Show lag, queues, hot keys, rules and the SDKs seen."""
    proxy = Admin(admin)
    status = proxy.call("GET", "/api/status")
    if as_json:
        click.echo(json.dumps(status, indent=None if watch else 2))
        with suppress(KeyboardInterrupt):
            while watch:
                time.sleep(REFRESH_SECONDS)
                click.echo(json.dumps(proxy.call("GET", "/api/status")))
        return

    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    from chaosdyn.control.view import status_view

    console = Console()
    if not watch:
        console.print(status_view(status))
        return
    if not console.is_terminal:
        raise click.UsageError("--watch needs a terminal, or else --json")
    with (
        suppress(KeyboardInterrupt),
        Live(status_view(status), console=console, screen=True, auto_refresh=False) as live,
    ):
        while True:
            live.refresh()
            time.sleep(REFRESH_SECONDS)
            try:
                status = proxy.call("GET", "/api/status")
                live.update(status_view(status))
            except click.ClickException as error:
                # The proxy may be restarting.
                live.update(Group(Text(f"Out of date: {error.message}\n", "bold red"), status_view(status)))
