import json
import re

import pytest

from tests.support.rig import invoke
from tests.support.shared import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", ["README.md", "docs/spec.md"])
def test_the_example_spec_deploys(rig, page):
    rig.write("deploy.yaml", re.search(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1])
    rig.write("kql/events.kql", ".create table Events (a: long)")
    rig.up("--env", "prod")
    rig.assert_settled("--env", "prod")


def test_every_key_of_the_spec_is_in_the_manual():
    schema = json.loads(invoke("schema").out)
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model["properties"]}
    assert keys - set(re.findall(r"\w+", (ROOT / "docs/spec.md").read_text())) == set()


def test_every_link_leads_to_a_file():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []
