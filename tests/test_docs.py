import re

import pytest
import yaml

from gitops_agent.model.crd import structural_schema
from gitops_agent.model.errors import Reason
from gitops_agent.model.source import SourceSpec
from gitops_agent.model.validation import parse_source
from tests.support import objects as o
from tests.support.corpus import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_reference_lists_exactly_the_fields_of_the_spec():
    listed = re.findall(r"^\| `(\w+)[\w.]*` \|", (ROOT / "docs/source.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(structural_schema(SourceSpec)["properties"])


def test_every_reason_is_explained():
    page = (ROOT / "docs/status.md").read_text()
    assert [reason for reason in Reason if f"`{reason}`" not in page] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_are_valid_and_links_lead_somewhere(page):
    text = page.read_text()
    for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL):
        for example in yaml.safe_load_all(block):
            if example.get("kind", "Source") == "Source" and "spec" in example:
                spec = example["spec"]
                origin = {} if spec.keys() & {"git", "helmRepo", "oci"} else {"git": {"url": "u"}}
                parse_source(o.obj("Source", "a", "gitops-agent.dev/v1", namespace="a", spec=origin | spec))
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
