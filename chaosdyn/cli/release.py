"""chaosdyn release"""

import click

from chaosdyn.cli.admin import Admin, admin_option


@click.command()
@click.argument("table", default="*")
@click.argument("index", default="*")
@admin_option
def command(table: str, index: str, admin: str) -> None:
    """Let indexes catch up with the writes held from them.

    TABLE and INDEX are globs, and by default match all. The rules stay, so later writes are held again.
    """
    released = Admin(admin).call("POST", "/api/release", {"table": table, "index": index})["released"]
    click.echo(f"Released {released:,} held write{'' if released == 1 else 's'}.")
