import gzip
import json

import pytest
import yaml
from manifest_builders import FLAVOR, queue

from shunter import InvalidInputError, ShunterWarning
from shunter.kube import files
from shunter.kube.documents import parse_documents, read_documents

OBJECTS = [FLAVOR, *queue()]
YAML = yaml.safe_dump_all(OBJECTS)
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


def parse(text):
    return [document.raw for document in parse_documents(text, "f")]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.yaml", f"# note\n---\n---\n{YAML}---\n# end\n".encode()),
        ("a.yaml", YAML.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.yaml", YAML.encode("utf-16")),
        ("a.yaml", yaml.safe_dump(LIST, default_flow_style=True).encode()),
        ("a.yaml", f"{json.dumps(LIST)} # note".encode()),
        ("a.json", json.dumps(LIST, indent=1).encode("utf-16")),
        ("a.json", json.dumps(OBJECTS).encode("utf-8-sig")),
        ("a", "\n".join(map(json.dumps, OBJECTS)).encode()),
        ("A.JSON.GZ", gzip.compress(json.dumps(LIST).encode(), mtime=0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_ways_to_save_the_same_objects(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert [document.raw for document in read_documents([tmp_path / name])] == OBJECTS


def test_folders(tmp_path):
    for name, text in {
        "b/x.yml": "kind: B",
        "a.json": '{"kind": "A"}',
        ".git/c.yaml": "[",
        "values.yaml": "a: 1",
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    with pytest.warns(ShunterWarning, match="values.yaml: skipped"):
        assert [document.raw["kind"] for document in read_documents([tmp_path])] == ["A", "B"]


def test_places():
    text = "kind: A\n---\nkind: List\nitems:\n- kind: B\n\n- kind: C\n"
    assert [document.where for document in parse_documents(text, "f")] == ["f, line 1", "f, line 5", "f, line 7"]
    assert list(parse_documents(json.dumps(LIST), "f"))[2].where == "f, item 3"


def test_typed_lists_give_their_items_a_kind():
    assert parse('{"kind": "NodeList", "apiVersion": "v1", "items": [{}]}') == [{"kind": "Node", "apiVersion": "v1"}]


def test_unquoted_scalars_keep_their_spelling():
    (parsed,) = parse(
        "kind: A\nlabels: {a: 1.10, b: 007, c: no, d: 12, e: true, 5: ~}\nactive: No\nfeatureGates: {X: on}"
    )
    assert parsed["labels"] == {"a": "1.10", "b": "007", "c": "no", "d": 12, "e": True, "5": None}
    assert (parsed["active"], parsed["featureGates"]) == (False, {"X": True})


def test_whole_numbers_in_json():
    assert repr(parse('{"kind": "A", "n": [3.0, 0.5]}')[0]["n"]) == "[3, 0.5]"


def test_anchors_and_merges():
    assert parse("kind: A\na: &a {x: 1, z: 2}\nb: {z: 3, <<: *a}")[0]["b"] == {"x": 1, "z": 3}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("kind: A\nspec: 1\nkind: B", "f, line 3: the key 'kind' appears twice; is a '---' missing"),
        ("kind: A\nname: {{ .Values.name }}", "line 2: this is an unrendered template"),
        ("{{- if .Values.x }}\nkind: A\n{{- end }}", "unrendered template"),
        ("kind: A\n{% for x in y %}\nb: 1", "unrendered template"),
        ("kind: A\nspec:\n\tx: 1", "line 3: not valid YAML.*not tabs"),
        ("```yaml\nkind: A\n```", "line 1: not valid YAML: remove the Markdown fence"),
        ("kind:\xa0A\nspec: 1", "no-break spaces"),
        ("kind: A\n\x00", "line 2: not valid YAML"),
        ("Kind: A", "kind is missing .is it misspelt as 'Kind'"),
        ("NAME  QUEUE\njob   main", "did kubectl get -o yaml"),
        ("a: &a [*a]", "no finished anchor"),
        ('{"kind": "A",\n"b": }', "f, line 2, column 6: not valid JSON"),
        pytest.param(BOMB, "aliases expand to more than", id="aliases"),
        pytest.param("[" * 200, "nested more than 100 deep", id="deep YAML"),
        pytest.param('{"a":' * 100_000, "nested too deeply", id="deep JSON"),
    ],
)
def test_refused(text, message):
    with pytest.raises(InvalidInputError, match=message):
        parse(text)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.yaml", "kind: A\n# é".encode("latin-1"), "a.yaml, line 2: not valid utf-8"),
        ("a.gz", gzip.compress(b"kind: A")[:-9], "a.gz: Compressed file ended"),
        ("a.gz", gzip.compress(b" " * 2000), "a.gz: larger than"),
    ],
    ids=["latin-1", "truncated", "large"],
)
def test_unreadable_files(tmp_path, monkeypatch, name, data, message):
    monkeypatch.setattr(files, "MAX_BYTES", 1000)
    (tmp_path / name).write_bytes(data)
    with pytest.raises(InvalidInputError, match=message):
        list(read_documents([tmp_path / name]))


def test_unquoted_switches_and_amounts_are_read_as_kubectl_reads_them():
    text = "kind: A\nblockAdmission: True\nsuspend: no\nnominalQuota: 0.5\nlabels: {weight: 1.10, spot: no}"
    typed = {"blockAdmission": True, "suspend": False, "nominalQuota": 0.5}
    assert parse(text) == [{"kind": "A", **typed, "labels": {"weight": "1.10", "spot": "no"}}]
