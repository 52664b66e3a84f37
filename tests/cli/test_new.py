from pathlib import Path

import pytest

from kernspec.codegen.loader import load_spec


@pytest.mark.parametrize("template", ["map", "reduce", "scan", "cuda"])
def test_a_new_spec_passes_its_first_tests(kernspec_cli, template):
    """.ci/installed runs all of them."""
    kernspec_cli(f"new kernels/mine --template {template}")
    assert load_spec("kernels/mine.yaml").name == "mine"
    kernspec_cli("test kernels/mine.yaml --device cpu --case 1")


@pytest.mark.parametrize("name", ["on", "no", "null", "exp"])
def test_names_that_yaml_or_cuda_know_work(kernspec_cli, name):
    kernspec_cli(f"new {name}.yml --template cuda")
    kernspec_cli(f"compile {name}.yml --arch sm_80 --set T=float16")
    assert load_spec(f"{name}.yml").name == name


@pytest.mark.parametrize("name", ["my-op", "2fast", "class", "register", "."])
def test_a_name_that_cannot_be_used_writes_nothing(kernspec_cli, name):
    assert "name" in kernspec_cli(f"new {name}", status=2).err
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("existing", ["mine.yaml", "mine.cu.j2"])
def test_no_file_is_replaced(kernspec_cli, existing):
    Path(existing).write_text("precious")
    assert f"{existing} exists" in kernspec_cli("new mine --template cuda", status=2).err
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(existing, "precious")]
