import re
from pathlib import Path

from docs import render_keys
from rigfleet.manifest.validation import validate
from tests.support.fleet import FleetFolder

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *ROOT.glob("docs/*.md")]


def test_every_manifest_shown_is_valid(tmp_path):
    text = "".join(page.read_text() for page in PAGES)
    shown = re.findall(r"```yaml\n(version: 1.*?)```", text, re.S)
    assert shown
    file = FleetFolder(tmp_path).manifest
    (tmp_path / "ssh_config").touch()
    for manifest in shown:
        file.write_text(manifest)
        assert validate(file).report() == ""


def test_the_key_reference_matches_the_schema():
    assert render_keys.PAGE.read_text() == render_keys.render(), "run docs/render_keys.py"


def test_links_between_pages_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
