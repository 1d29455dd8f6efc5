import json
import re

from gitops_agent.cluster.sources import install_crd
from tests.support import objects as o
from tests.support.world import write_files

PASSWORD, PIN = "hunter2-correct-horse", "90210777"
CHART = {
    "chart/Chart.yaml": "apiVersion: v2\nname: c\nversion: 1.0.0\n",
    "chart/templates/a.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: charted}\n"
    "data: {value: {{ .Values.text | quote }}}\n",
}


def moves(result):
    return [(m["name"], m["from"]["name"], m["to"]["name"]) for m in json.loads(result.out)["moves"]]


def test_a_new_tree_is_previewed_to_any_depth_with_what_its_sources_give_each_other(world):
    install_crd(world.cluster)
    fresh = f"{world.ns}-fresh"
    variables = {"from": [{"kind": "Secret", "name": "vars"}]}
    leaf = world.child("leaf", path="chart", helm={"values": {"text": "${PASSWORD}", "pin": "${PIN}"}})
    world.commit(
        CHART
        | {
            "app/all.yaml": [
                o.secret("vars", PASSWORD=PASSWORD, PIN=PIN),
                world.child("mid", substitute=variables),
                world.child("a-user", substitute={"from": [{"kind": "ConfigMap", "name": "late"}]}),
                world.child("z-base"),
            ],
            "mid/all.yaml": leaf,
            "a-user/all.yaml": [o.config_map("inside", "${value}", namespace=fresh), o.widget(world.group, "w")],
            "z-base/all.yaml": [o.namespace(fresh), o.crd(world.group), o.config_map("late", "given")],
        }
    )
    world.source()
    with world.writes() as written:
        plan = world.diff("-o", "json")
        dry = world.sync("--dry-run")
    assert written == [] and dry.actions == plan.actions
    assert plan.sources["leaf"]["parent"]["name"] == "mid" and plan.actions["ConfigMap/charted"] == "created"
    inside, widget = sorted(plan.sources["a-user"]["changes"], key=lambda change: change["kind"])
    assert inside["after"]["data"] == {"value": "given"} and widget["group"] == world.group
    assert all(change["note"].startswith("not validated yet") for change in (inside, widget))
    for shown in (plan.text, world.diff().text, world.diff("-o", "markdown").text):
        assert "charted" in shown and PASSWORD not in shown and PIN not in shown


def test_a_working_tree_shows_deletions_moves_and_holds_in_children(world):
    world.repo.commit({"pinned/all.yaml": o.config_map("pinned")})
    world.repo.git("tag", "v1")
    one = world.child("one", git={"url": world.repo.url, "branch": "main"}, path="one")
    pinned = world.child("pinned", git={"url": world.repo.url, "tag": "v1"}, path="pinned")
    world.commit(
        {
            "one/all.yaml": [o.config_map("stays"), o.config_map("moving"), o.claim("data")],
            "two/all.yaml": o.config_map("two"),
            "gone/all.yaml": [o.config_map("saved"), world.child("deep")],
            "deep/all.yaml": o.config_map("deepest"),
        }
    )
    world.deploy(one, pinned, world.child("two"), world.child("gone"))
    assert set(world.diff("-o", "json", code=0).sources) == {"app", "one", "two", "gone", "deep", "pinned"}
    write_files(
        world.repo.folder,
        {
            "app/all.yaml": [one, pinned, world.child("two", path="elsewhere")],
            "one/all.yaml": o.config_map("stays", "2"),
            "elsewhere/all.yaml": [o.config_map("two"), o.config_map("moving"), o.config_map("saved")],
            "pinned/all.yaml": o.config_map("pinned", "2"),
            **dict.fromkeys(("gone", "deep", "two")),
        },
    )
    local = ("--local", world.repo.folder)
    plans = [
        world.diff(*local, "-o", "json"),
        world.agent("diff", "-n", world.ns, *local, "-o", "json", code=1),
        world.diff(*local, "--against", "HEAD", "-o", "json"),
    ]
    for plan in plans:
        assert sorted(moves(plan)) == [("moving", "one", "two"), ("saved", "gone", "two")]
        assert set(plan.sources) == {"app", "one", "two", "pinned"}
        assert plan.news == {
            **dict.fromkeys(("Source/gone", "Source/deep", "ConfigMap/deepest"), "deleted"),
            **dict.fromkeys(("Source/two", "ConfigMap/stays", "ConfigMap/moving", "ConfigMap/saved"), "configured"),
            "PersistentVolumeClaim/data": "held",
        }
    text = world.diff(*local).out
    assert text.count(f"ConfigMap/{world.ns}/moving") == 1
    assert f"moving would move from Source {world.ns}/one to Source {world.ns}/two" in text
    assert f"deepest would be deleted with Source {world.ns}/deep" in text


def test_a_tenants_child_is_previewed_with_the_tenants_rights(world):
    install_crd(world.cluster)
    role = o.rbac("Role", "tenant", rules=[o.rule(["configmaps", "sources"])])
    rights = [o.obj("ServiceAccount", "tenant"), role, o.binding("tenant", "tenant", "tenant", world.ns)]
    world.commit({"app/all.yaml": world.child("kid"), "kid/all.yaml": o.config_map("allowed")})
    world.commit({"admin/all.yaml": [*rights, world.child("app", serviceAccountName="tenant")]})
    world.source("admin")
    (change,) = world.diff("-o", "json").sources["kid"]["changes"]
    assert "not validated yet: its account needs RoleBinding" in change["note"]
    world.sync()
    world.commit({"kid/more.yaml": o.secret("forbidden", a="b")})
    assert "forbidden" in world.diff("-o", "json", code=2).sources["kid"]["message"]
    world.commit({"app/all.yaml": world.child("strong", serviceAccountName="admin", path="kid")})
    refused = world.diff("-o", "json", code=2).sources
    assert "strong" not in refused and "cannot gain rights" in refused["app"]["message"]


def test_a_comment_fits_keeps_deletions_and_holds_content_as_text(world):
    against = ("diff", "--local", world.repo.folder, "--against", "HEAD", "-o", "markdown")
    root = {"root.yaml": world.child("app", pruneGuard=False)}
    world.commit(root | {"app/all.yaml": [o.config_map(f"old-{n}") for n in range(50)]})
    hostile = "```\n````\n</details>\n@everyone | <img src=x>"
    write_files(world.repo.folder, {"app/new.yaml": [o.config_map("a", hostile), o.rbac("Role", "`@team|<b>")]})
    comment = world.agent(*against, code=1).out
    outside = re.sub(r"(?ms)^(`{3,})diff\n.*?^ {0,3}\1`*$", "", comment)
    outside = re.sub(r"`[^`\n]*`|<code>[^<]*</code>", "", outside)
    assert "@everyone" in comment and not re.search("@|<img|<b>|`", outside)
    assert outside.count("<details>") == outside.count("</details>") == 2 and "Left out" not in comment

    many = [o.config_map(f"new-{n}-{'x' * 60}", "é" * 200) for n in range(900)]
    write_files(world.repo.folder, {"app/all.yaml": many})
    comment = world.agent(*against, code=1).out
    assert comment.startswith("### Plan: 50 deleted, 902 created") and len(comment.encode()) <= 65536
    assert all(f"/old-{n}`" in comment for n in range(50))
    assert re.search(r"Left out to fit a comment:\*\* \d+ of the entries under “Created”, 952 diffs", comment)


def test_a_secret_stays_masked_when_the_source_that_read_it_is_not_rendered(world):
    world.create(o.secret("vars", PASSWORD=PASSWORD))
    world.create(o.secret("other", PIN=PIN))
    world.commit(CHART | {"gone/all.yaml": o.config_map("copy", "pin=${PIN}")})
    kid = world.child("kid", path="chart", helm={"values": {"text": "${PASSWORD}"}})
    gone = world.child("gone", substitute={"from": [{"kind": "Secret", "name": "other"}]})
    world.deploy(kid, gone, substitute={"from": [{"kind": "Secret", "name": "vars"}]})
    world.commit(
        {"app/all.yaml": kid, "chart/templates/a.yaml": CHART["chart/templates/a.yaml"].replace("charted", "renamed")}
    )
    world.commit({"gone": None})
    for name in ("kid", "app"):
        shown = world.agent("diff", "-n", world.ns, name, "-o", "json", code=1).text
        assert "(masked " in shown and PASSWORD not in shown and PIN not in shown
