from benchmarks import scaling
from kernspec.codegen.loader import load_spec


def test_a_grown_spec_loads_and_has_each_copys_stages(tmp_path):
    for source in scaling.largest_builtins():
        path = tmp_path / source.name
        path.write_text(scaling.grown(source, 3), encoding="utf-8")
        assert len(load_spec(path).stages) == 3 * len(load_spec(source).stages)
