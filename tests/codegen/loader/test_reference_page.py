import re
from pathlib import Path

import pytest

from kernspec.codegen.dtypes import DTYPES
from kernspec.codegen.host import FUNCTIONS
from kernspec.codegen.loader import check_spec, forms

PAGE = (Path(__file__).parents[3] / "docs" / "spec-reference.md").read_text(encoding="utf-8")
SPECS = dict(map(reversed, re.findall(r"```yaml\n(name: (\w+).*?)```", PAGE, re.DOTALL)))


def test_the_page_names_every_key_dtype_and_host_function():
    tables = [table for name, table in vars(forms).items() if name.isupper() and isinstance(table, dict)]
    words = {word for table in (*tables, DTYPES, FUNCTIONS) for word in table}
    assert {word for word in words if f"`{word}`" not in PAGE} == set()


@pytest.mark.parametrize("name", ["scaled_softmax", "bucketize"])
def test_the_whole_specs_on_the_page_are_sound(tmp_path, name):
    path = tmp_path / "page.yaml"
    path.write_text(SPECS[name], encoding="utf-8")
    assert check_spec(path).name == name
