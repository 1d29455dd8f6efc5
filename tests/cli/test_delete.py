from tests.support import objects as o


def delete(world, *flags, name="app", **options):
    return world.agent("delete", "-n", world.ns, name, *flags, **options)


def everything(world):
    return [
        o.config_map("plain"),
        o.config_map("until-deleted", markers={"prune": "on-delete"}),
        o.config_map("kept", markers={"prune": "disabled"}),
        o.claim("data"),
        o.crd(world.group),
        o.widget(world.group, "w"),
    ]


def test_delete_shows_what_will_go_and_asks_first(world):
    world.deploy(*everything(world))
    with world.writes() as written:
        asked = delete(world, stdin="n\n", code=1).err
        assert "--yes" in delete(world, stdin="", code=2).err
    assert written == []
    assert f"delete ConfigMap/{world.ns}/plain" in asked and f"leave  PersistentVolumeClaim/{world.ns}/data" in asked
    assert "and 3 objects? [y/N]" in asked

    delete(world, stdin="y\n")
    left = ["ConfigMap/kept", "PersistentVolumeClaim/data", f"CustomResourceDefinition/widgets.{world.group}"]
    assert not any(map(world.get, ("Source/app", "ConfigMap/plain", "ConfigMap/until-deleted", "Widget/w")))
    assert all("labels" not in world.get(name)["metadata"] for name in left)
    assert world.list("Secret") == []


def test_purge_takes_the_guarded_kinds_but_not_kept_objects(world):
    world.deploy(*everything(world))
    actions = delete(world, "--purge", "--yes", "-o", "json").actions
    assert [name for name, action in actions.items() if action != "deleted"] == ["ConfigMap/kept"]
    assert not world.exists("PersistentVolumeClaim/data")


def test_a_source_can_purge_the_namespace_that_it_lives_in(world):
    world.deploy(o.namespace(world.ns), o.config_map("a"), wait=True, timeout="2m")
    delete(world, "--purge", "--yes")
    assert not world.get(f"Namespace/{world.ns}")


def test_orphaned_objects_are_safe_from_a_later_source_of_the_same_name(world):
    world.deploy(o.config_map("a"), deletionPolicy="Orphan")
    delete(world, "--yes", "--purge")
    assert world.deploy(o.config_map("b")).actions == {"ConfigMap/b": "created"}
    assert world.exists("ConfigMap/a")


def test_two_releases_of_one_chart_are_removed_separately(world):
    template = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: '{{ .Release.Name }}', labels: {app: shop}}\n"
    world.commit(
        {
            "chart/Chart.yaml": {"apiVersion": "v2", "name": "shop", "version": "1.0.0"},
            "chart/templates/a.yaml": template,
        }
    )
    for name in ("blue", "green"):
        world.source(name, path="chart")
    world.sync()
    delete(world, "--yes", name="blue")
    assert [each["metadata"]["name"] for each in world.list("ConfigMap", "app=shop")] == ["green"]
    assert world.sync("green").news == {}


def test_what_another_source_renders_is_left_for_it(world):
    world.deploy(o.config_map("a"), o.config_map("moving"))
    world.deploy(o.config_map("b"), name="other")
    uid = world.uid("ConfigMap/moving")
    world.commit({"other/new.yaml": o.config_map("moving")})
    delete(world, "--yes")
    world.sync("other")
    assert world.uid("ConfigMap/moving") == uid and not world.exists("ConfigMap/a")


def test_delete_works_when_the_repository_has_gone(world):
    world.deploy(o.config_map("a"))
    world.deploy(o.config_map("b"), name="other")
    world.repo.folder.rename(world.folder / "gone")
    delete(world, "--yes")
    assert [world.exists(f"ConfigMap/{name}") for name in "ab"] == [False, True]


def test_the_source_stays_until_its_objects_have_gone(world):
    world.deploy(o.config_map("slow"), wait=True, timeout="2s")
    world.patch("ConfigMap/slow", {"metadata": {"finalizers": ["example.com/slow"]}})
    assert "example.com/slow" in delete(world, "--yes", code=1).err
    assert world.status()["state"] == "Deleting"
    world.patch("ConfigMap/slow", {"metadata": {"finalizers": None}})
    delete(world, "--yes")
    assert not world.get("Source/app")


def test_delete_never_guesses_the_namespace(world):
    world.deploy(o.config_map("a"))
    assert f"did you mean {world.ns}/app?" in world.agent("delete", "app", "--yes", code=2).err
