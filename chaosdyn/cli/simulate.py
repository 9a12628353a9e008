"""`chaosdyn simulate`."""

import json
from pathlib import Path

import click


@click.command("simulate")
@click.argument("source", metavar="WORKLOAD")
@click.option("--shards", type=click.IntRange(1, 1000), help="Write shards to judge, in place of the workload's.")
@click.option("--seeds", type=click.IntRange(1, 1000), help="Ways to hash the keys, in place of the workload's.")
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the run into this .svg file.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON in place of the tables.")
@click.option("--show", is_flag=True, help="Print the workload itself, to start your own from.")
def command(source: str, shards: int | None, seeds: int | None, plot: Path | None, as_json: bool, show: bool) -> None:
    """Say whether a key design survives a load. No backend is needed.

    WORKLOAD is a YAML file, or `status` for the shipped example.
    """
    from rich.console import Console
    from rich.progress import Progress

    from chaosdyn.policy.loading import PolicyError
    from chaosdyn.simulate.answer import answer
    from chaosdyn.simulate.loading import find_workload, load_workload
    from chaosdyn.simulate.terminal import render

    if plot is not None and plot.suffix.lower() != ".svg":
        raise click.BadParameter("the plot is an SVG picture, so its name must end in .svg", param_hint="--plot")
    try:
        workload, table = load_workload(source)
    except PolicyError as error:
        click.echo(error, err=True)
        raise SystemExit(1) from None
    if show:
        click.echo(find_workload(source).read_bytes(), nl=False)
        return
    workload.shards.count = shards or workload.shards.count
    workload.seeds = seeds or workload.seeds
    stderr = Console(stderr=True)
    with Progress(console=stderr, transient=True, disable=not stderr.is_terminal) as progress:
        task = progress.add_task("Sweeping", total=workload.seeds)
        result = answer(
            workload, table, lambda count, done: progress.update(task, completed=done, description=f"Shards: {count}")
        )
    if as_json:
        click.echo(json.dumps(result, indent=2))
    else:
        console = Console(highlight=False)
        with console.capture() as tables:
            console.print(render(result, console.options.ascii_only))
        click.echo(tables.get().encode(console.encoding, "replace"), nl=False)
    if plot is not None:
        from chaosdyn.simulate.plot import plot as draw

        try:
            plot.write_text(draw(result), encoding="utf-8")
        except OSError as error:
            raise click.ClickException(f"{plot}: {error.strerror}") from None
