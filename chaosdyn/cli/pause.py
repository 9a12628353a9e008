"""chaosdyn pause"""

import click

from chaosdyn.cli.admin import Admin, admin_option


@click.command()
@admin_option
def command(admin: str) -> None:
    """Stop all chaos, and release what is held."""
    Admin(admin).call("POST", "/api/pause")
    click.echo("Paused: nothing is held, and calls pass through untouched until `chaosdyn resume`.")
