"""chaosdyn apply"""

import click

from chaosdyn.cli.admin import Admin, admin_option


@click.command()
@click.argument("policy")
@admin_option
def command(policy: str, admin: str) -> None:
    """Replace a running proxy's policy.

    POLICY is a file, or the name of a shipped policy. Held writes, spent capacity and added rules are kept.
    If it has a mistake, the old policy stays.
    """
    from chaosdyn.policy.loading import PolicyError, load_policy

    try:
        document = load_policy(policy).model_dump(mode="json", exclude_unset=True)
    except PolicyError as error:
        raise click.ClickException(str(error)) from None
    applied = Admin(admin).call("PUT", "/api/policy", document)
    click.echo("\n".join([f"Applied {policy}.", *applied["description"]]))
    if applied["state"] != "active":
        click.echo(f"The proxy is {applied['state']}, so none of this happens now.")
