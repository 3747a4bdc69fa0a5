import pytest

POLICY = """columns:
  email: {class: email}
  pin: {mask: drop}
  note: {mask: keep}
access: {analysts: {exclude: [note]}}
"""


@pytest.fixture
def check(workspace):
    workspace.policy("people", POLICY)
    return lambda table, *more: workspace.cli(
        "check", workspace.file("sample", table), "--dataset", "people", *more
    )


def test_it_describes_valid_policies(workspace, check):
    assert "ok people: 2 columns, readable by analysts" in workspace.cli("check").text
    described = workspace.cli("check", "--json").json["datasets"]["people"]
    assert described["columns"] == {"email_v1": "string", "note": "string"}
    assert described["filters"] == {"analysts": {"columns": ["email_v1"], "rows": None}}


def test_a_wrong_policy_exits_2_with_its_file_and_line(workspace):
    result = workspace.policy("people", POLICY.replace("keep", "kep")).cli("check", "--json")
    assert result.code == 2
    assert "people.yaml:4" in result.err
    assert "did you mean `keep`?" in result.json["error"]


def test_a_preview_shows_before_and_after_and_stores_nothing(workspace, check):
    table = {"email": ["a@example.com"], "pin": ["1"], "note": ["[red]\x1b[2J"], "new": [1]}
    result = check(table)
    assert result.code == 0
    assert "a@example.com email_v1" in result.text
    assert "[red]\\x1b[2J" in result.text
    assert "does not list them: new" in result.text
    shown = check(table, "--json").json
    assert (shown["before"]["email"], len(shown["after"]["email_v1"][0])) == (["a@example.com"], 64)
    assert not workspace.root.exists()


def test_a_preview_reads_the_whole_file(check):
    result = check({"email": ["a"] * 99, "note": ["fine"] * 98 + ["b@example.com"]})
    assert result.code == 1
    assert "dataset people, column note, row 99" in result.text


@pytest.mark.parametrize(("rows", "distinct", "code"), [(200, 19, 2), (199, 19, 0), (200, 20, 0)])
def test_a_deterministic_technique_on_few_values_is_refused(workspace, check, rows, distinct, code):
    table = {"email": [f"{n % distinct}" for n in range(rows)], "note": [""] * rows}
    assert check(table).code == code
    workspace.deliver("people/a.parquet", table)
    workspace.deliver("people/b.parquet", table)
    assert len(workspace.alerts("few_values")) == bool(code)
    workspace.policy("people", POLICY.replace("class: email", "class: email, few_values: true"))
    assert check(table).code == 0


def test_adding_a_column_evolves_the_table_and_changing_a_meaning_is_refused(workspace, check):
    workspace.deliver("people/a.parquet", {"email": ["a"], "note": ["old"]})
    workspace.policy("people", POLICY.replace("access", "  age: {mask: keep, type: int}\naccess"))
    workspace.deliver("people/b.parquet", {"email": ["a"], "note": ["new"], "age": [7]})
    assert workspace.query("SELECT note, age FROM people ORDER BY 1") == [("new", 7), ("old", None)]
    workspace.policy("people", POLICY.replace("class: email", "class: email, normalize: exact"))
    sample = workspace.file("c.parquet", {"email": ["a"], "note": [""]})
    for result in (workspace.cli("check"), workspace.cli("ingest", sample, "--dataset", "people")):
        assert result.code == 2
        assert "email_v1 was published with `normalize: text`" in result.text
    assert len(workspace.files("people")) == 2


def test_a_preview_has_a_line_for_each_nested_field(workspace):
    workspace.policy(
        "people", "columns: {'Kin[].Name': {mask: partial, first: 1}, 'Kin[].town': {mask: keep}}"
    )
    sample = workspace.file(
        "a.json", b'{"kin": [{"name": "Ann", "town": "York"}, {"name": "Bo", "town": null}]}'
    )
    shown = workspace.cli("check", sample, "--dataset", "people").text
    assert (
        "Kin[].Name partial Ann, Bo kin[].name A**, B* Kin[].town keep York, null kin[].town York, null"
        in shown
    )


def test_retiring_a_pepper_says_what_leaves_the_catalog(workspace, check):
    workspace.deliver("people/a.parquet", {"email": ["a"], "note": [""]})
    assert "catalog" not in workspace.policy("_settings", "peppers: [1, 2]").cli("check").text
    assert "email_v1 leave the catalog" in workspace.policy("_settings", "peppers: [2]").cli("check").text


@pytest.mark.parametrize("content", [b"", b"email,note\na@example.com,fine\n"])
def test_a_file_named_parquet_that_is_not_fails_the_check_as_it_would_ingest(workspace, check, content):
    for command in ("check", "ingest"):
        result = workspace.cli(command, workspace.file("sample.Parquet", content), "--dataset", "people")
        assert result.code == 1
        assert "is named .parquet, but is empty or not Parquet" in result.text
