"""`chaosdyn check`."""

import json

import click


@click.command("check")
@click.argument("policies", nargs=-1, metavar="[POLICY]...")
@click.option("--schema", is_flag=True, help="Print the JSON Schema of a policy, for editors.")
def command(policies: tuple[str, ...], schema: bool) -> None:
    """Validate policies, and say in words what they will do.

    A POLICY is a file, or the name of a shipped policy. With none, it goes through the shipped ones.
    """
    from chaosdyn.policy.loading import PolicyError, load_policy, shipped_policies
    from chaosdyn.policy.schema import json_schema

    if schema:
        click.echo(json.dumps(json_schema(), indent=2))
        return
    valid = True
    for name in policies or shipped_policies():
        try:
            lines = load_policy(name).describe()
        except PolicyError as error:
            click.echo(error, err=True)
            valid = False
        else:
            click.echo("\n  ".join([f"{name} is valid.", *lines]))
    if not valid:
        raise SystemExit(1)
