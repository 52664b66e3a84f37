"""What is kept from a release is whole, and fit to be committed."""

import re

from tests.releases.kept import RELEASES

_ABSOLUTE_PATH = re.compile(rb"/(?:tmp|home|root|Users|usr|opt|var|mnt|work)/|site-packages")


def test_the_first_release_is_found():
    assert RELEASES[0].name == "1"


def test_no_file_names_a_path_of_the_machine_that_made_it(release):
    files = [path for path in release.rglob("*") if path.is_file() and "__pycache__" not in path.parts]
    assert [path.name for path in files if _ABSOLUTE_PATH.search(path.read_bytes())] == []
