import requests

from gitops_agent.cluster.sources import install_crd
from gitops_agent.model.objects import dig
from tests.support import objects as o
from tests.support.agent import running
from tests.support.gitea import gitea
from tests.support.processes import eventually

TOKEN = "correct-horse"
WEBHOOK = {"interval": "1h", "webhook": {"secretRef": {"name": "hook"}}}


def value(world):
    return dig(world.get("ConfigMap/a"), "data", "value")


def test_a_push_to_a_real_gitea_reaches_the_cluster_through_its_webhook(world):
    install_crd(world.cluster)
    with gitea() as host, running(world) as agent:
        repository = host.repository()
        world.commit({"a.yaml": o.config_map("a", "first")})
        url = host.push(world.repo.folder, repository)
        world.create(o.secret("hook", token=TOKEN))
        world.create(o.secret("login", username=host.user, password=host.password))
        world.create(world.source(git={"url": url}, secretRef={"name": "login"}, **WEBHOOK))
        eventually(lambda: value(world) == "first")

        config = {"url": f"{agent.url}/hooks/{world.ns}/app", "content_type": "json", "secret": TOKEN}
        hook = host.api("POST", f"repos/{repository}/hooks", type="gitea", active=True, events=["push"], config=config)
        world.commit({"a.yaml": o.config_map("a", "second")})
        host.push(world.repo.folder, repository)
        eventually(lambda: value(world) == "second")
        assert agent.logged("a webhook requested a sync")

        host.api("DELETE", f"repos/{repository}/hooks/{hook['id']}")
        config["content_type"] = "form"
        host.api("POST", f"repos/{repository}/hooks", type="gitea", active=True, events=["push"], config=config)
        world.commit({"a.yaml": o.config_map("a", "third")}, "100% of a+b = é_")
        host.push(world.repo.folder, repository)
        eventually(lambda: value(world) == "third")


def test_a_standby_passes_on_a_burst_and_the_last_commit_lands(world):
    install_crd(world.cluster)
    world.commit({"app/a.yaml": o.config_map("a", "first")})
    world.create(o.secret("hook", token=TOKEN))
    world.create(world.source(**WEBHOOK))
    with running(world), running(world, until="listening on") as standby:
        eventually(lambda: value(world) == "first")
        for number in range(5):
            world.commit({"app/a.yaml": o.config_map("a", str(number))})
            url = f"{standby.url}/hooks/{world.ns}/app"
            assert requests.post(url, headers={"X-Gitlab-Token": TOKEN}, timeout=20).status_code == 202
        eventually(lambda: value(world) == "4")
