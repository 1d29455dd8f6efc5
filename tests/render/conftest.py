import pytest

from gitops_agent.model.errors import PermanentError
from gitops_agent.model.limits import Limits
from gitops_agent.model.source import Source, SourceId, SourceSpec
from gitops_agent.render.renderer import RenderContext, input_digest, render
from gitops_agent.system.toolbox import Toolbox

TOOLBOX = Toolbox()


class Repo:
    """A folder of files, and a Source that renders it."""

    def __init__(self, root):
        self.root = root

    def write(self, files):
        for name, content in files.items():
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).write_bytes(content.encode() if isinstance(content, str) else content)

    def link(self, name, target):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).symlink_to(target)

    def render(self, path=".", *, limits=None, capabilities=lambda: None, is_upgrade=False, **spec):
        context = RenderContext(TOOLBOX, limits or Limits(), capabilities, is_upgrade)
        return render(self.root, _source(path, **spec), context)

    def names(self, path=".", **options):
        return [manifest.obj["metadata"]["name"] for manifest in self.render(path, **options).manifests]

    def error(self, path=".", **options):
        with pytest.raises(PermanentError) as caught:
            self.render(path, **options)
        assert str(self.root) not in caught.value.message
        return caught.value

    def digest(self, path=".", **spec):
        return input_digest(self.root, _source(path, **spec), Limits())

    @staticmethod
    def object(name, kind="ConfigMap", rest=""):
        return f"apiVersion: v1\nkind: {kind}\nmetadata:\n  name: {name}\n{rest}"


def _source(path, name="shop", **spec):
    return Source(SourceId("team", name), SourceSpec.model_validate({"git": {"url": "x"}, "path": path, **spec}))


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "outside.yaml").write_text(Repo.object("outside"))
    (tmp_path / "repo").mkdir()
    return Repo(tmp_path / "repo")
