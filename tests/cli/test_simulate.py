import json
from xml.etree import ElementTree

from click.testing import CliRunner

from chaosdyn.cli import main


def simulate(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)], env={"COLUMNS": "120"})


def test_the_example_gives_a_table_json_and_a_plot(tmp_path):
    table = simulate("status", "--seeds", 5, "--plot", tmp_path / "run.svg")
    assert table.exit_code == 0
    for words in ("Orders does not survive", "IndexWriteKeyRangeThroughputExceeded", "after splits, 3", "Shards of"):
        assert words in table.stdout
    assert "to be new" not in table.stdout
    assert "Index lag" in "".join(ElementTree.parse(tmp_path / "run.svg").getroot().itertext())

    answer = json.loads(simulate("status", "--seeds", 5, "--shards", 200, "--json").stdout)
    assert (answer["survives"], answer["seeds"], answer["shards"]["count"]) == (True, 5, 200)


def test_the_example_can_be_copied_and_names_stay_text(tmp_path):
    workload = tmp_path / "mine.yaml"
    workload.write_text(simulate("status", "--show").stdout.replace("name: Orders", "name: '[/bold]<b>&'"))
    result = simulate(workload, "--seeds", 1, "--plot", tmp_path / "run.svg")
    assert "[/bold]<b>& does not survive" in result.stdout
    assert "[/bold]<b>&" in "".join(ElementTree.parse(tmp_path / "run.svg").getroot().itertext())


def test_mistakes_get_one_clear_line(tmp_path):
    missing = simulate(tmp_path / "none.yaml")
    assert (missing.exit_code, missing.stderr) == (1, f"{tmp_path}/none.yaml: No such file or directory\n")
    assert "must end in .svg" in simulate("status", "--plot", "run.png").stderr
    assert "No such file" in simulate("status", "--seeds", 1, "--plot", tmp_path / "no/run.svg").stderr


def test_a_rising_partition_key_gets_a_caution_and_a_limit_is_explained_once(tmp_path):
    (tmp_path / "w.yaml").write_text(
        "table: {partition: day}\nattributes: {day: rising}\ncapacity: {maximum: {write: 5}}\n"
        "traffic: [{operation: put, rate: 9}]"
    )
    said = simulate(tmp_path / "w.yaml", "--seeds", 1).stdout
    assert "takes each `day` to be new" in said
    assert (said.count("TableWriteMaxOnDemand"), said.count("for the same reason")) == (1, 2)
    assert "index lag" not in said
