import json

import pytest
import yaml

from gitops_agent.model.errors import Reason, TemporaryError
from gitops_agent.system.redaction import redact


@pytest.fixture
def chart(repo):
    repo.write(
        {
            "c/Chart.yaml": "apiVersion: v2\nname: demo\nversion: 1.0.0\n",
            "c/values.yaml": "own: {kept: 1, dropped: 2, back: 3}\nlist: [1, 2]",
            "c/templates/a.yaml": repo.object("a", rest="data: {values: {{ toJson .Values | quote }} }"),
        }
    )
    return repo


def values(chart, **helm):
    return json.loads(chart.objects("c", helm=helm)["a"]["data"]["values"])


def test_values_merge_as_on_helms_command_line(chart):
    layers = {
        "c/prod.yaml": "own: {dropped: null, back: null}\nhosts: [{name: a, port: 1}]\nx: file\nm: {a: 1}",
        "env/b.yaml": "own: {back: 4}\nx: root\nm: null",
        "from.yaml": "m: {b: 2}\nlist: [3]\nx: from",
    }
    chart.write(layers | {"inline.yaml": "x: inline"})
    chart.data = {"ConfigMap/v": {"values.yaml": layers["from.yaml"]}, "Secret/s": {"port": "80", "id": "'80'"}}
    paths = {"hosts[0].name": "b", "hosts[2]": True, r"labels.a\.b/c": "d", "own.kept": None}
    found = values(
        chart,
        valuesFiles=["prod.yaml", "env/b.yaml"],
        valuesFrom=[
            {"kind": "ConfigMap", "name": "v"},
            {"kind": "Secret", "name": "s", "key": "port", "targetPath": "db.port"},
            {"kind": "Secret", "name": "s", "key": "id", "targetPath": "db.id"},
            {"kind": "Secret", "name": "gone", "optional": True},
        ],
        values={"x": "inline"},
        set=paths,
    )
    flags = [f"--values={name}" for name in (*layers, "inline.yaml")] + ["--set=db.port=80", "--set-string=db.id=80"]
    flags += [f"--set={path}={str(value).lower().replace('none', 'null')}" for path, value in paths.items()]
    assert found == json.loads(yaml.safe_load(chart.tool("helm", "template", "c", *flags))["data"]["values"])
    assert found["own"] == {"back": 4}


def test_a_value_from_a_secret_arrives_whole_and_is_masked_from_then_on(chart):
    chart.data = {"Secret/s": {"p": "hunter2,b=c\\\nd", "values.yaml": "token: swordfish"}}
    refs = [{"kind": "Secret", "name": "s", "key": "p", "targetPath": "p"}, {"kind": "Secret", "name": "s"}]
    assert values(chart, valuesFrom=refs)["p"] == "hunter2,b=c\\\nd"
    assert redact("a swordfish") == "a ***"


def test_a_missing_reference_or_key_is_named(chart):
    helm = {"valuesFrom": [{"kind": "Secret", "name": "s"}]}
    assert chart.error("c", TemporaryError, helm=helm).reason == Reason.REFERENCE_NOT_FOUND
    chart.data = {"Secret/s": {"other": "hunter2"}}
    assert "no key values.yaml; it has other" in chart.error("c", TemporaryError, helm=helm).message
    chart.data = {"Secret/s": {"values.yaml": "hunter2"}}
    assert chart.error("c", helm=helm).message.startswith("values.yaml in the Secret s:1: values must be a map")


@pytest.mark.parametrize("path", ["../../outside.yaml", "link.yaml", "/outside.yaml"])
def test_a_values_file_cannot_leave_the_artifact(chart, path):
    chart.link("link.yaml", "../outside.yaml")
    assert chart.error("c", helm={"valuesFiles": [path]}).reason == Reason.UNSAFE_CONTENT


@pytest.mark.parametrize("path", ["", "a..b", "a.", "a[x]", "a[-1]", "[0]", "a[99999]"])
def test_a_malformed_path_is_refused(chart, path):
    with pytest.raises(ValueError, match="a path must look like"):
        values(chart, set={path: 1})


def test_the_digest_follows_values_files_and_the_entries_that_are_read(chart):
    chart.write({"v.yaml": "a: 1"})
    chart.data = {"Secret/s": {"values.yaml": "a: 1", "unused": "1"}}
    helm = {"valuesFiles": ["../v.yaml"], "valuesFrom": [{"kind": "Secret", "name": "s"}]}
    digests = [chart.digest("c", helm=helm)]
    chart.data["Secret/s"]["unused"] = "2"
    assert chart.digest("c", helm=helm) == digests[0]
    chart.data["Secret/s"]["values.yaml"] = "a: 2"
    digests.append(chart.digest("c", helm=helm))
    chart.write({"v.yaml": "a: 2"})
    digests += [chart.digest("c", helm=helm | more) for more in ({}, {"set": {"a": None}}, {"set": {"a": 1}})]
    digests += [
        chart.digest("c", helm=helm, **more) for more in ({"substitute": {}}, {"kustomize": {"namespace": "a"}})
    ]
    assert len(set(digests)) == len(digests)


def test_a_secret_value_is_masked_when_a_template_indents_or_escapes_it(repo):
    values = {"pem": "hidden-one\n\nhidden-two\n", "odd": 'hidden"quo\\te<', "lead": "*hidden'one"}
    repo.data = {"Secret/v": {"values.yaml": json.dumps(values)}}
    forms = ("toYaml .Values", "toJson .Values", "quote .Values.odd", "indent 4 .Values.pem")
    data = "data:\n" + "".join(f"  k{number}: {{{{ {form} | quote }}}}\n" for number, form in enumerate(forms))
    repo.write({"s/Chart.yaml": "name: s\nversion: 1.0.0", "s/templates/a.yaml": repo.object("a", rest=data)})
    for text in repo.objects("s", helm={"valuesFrom": [{"kind": "Secret", "name": "v"}]})["a"]["data"].values():
        assert "hidden" in text
        assert "hidden" not in redact(text)
