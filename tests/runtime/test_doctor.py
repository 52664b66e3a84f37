import pytest

from kernspec.runtime import doctor


def test_doctor_names_a_missing_cpp_compiler_and_an_unsafe_cache(fake, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setenv("KERNSPEC_CACHE_DIR", str(tmp_path))
    tmp_path.chmod(0o777)
    remedies = {probe.name: probe.remedy for probe in doctor.probes() if not probe.ok}
    assert remedies.keys() == {"C++ compiler", "cache"}
    assert "install g++" in remedies["C++ compiler"]


@pytest.mark.gpu
def test_doctor_finds_everything():
    assert [probe for probe in doctor.probes() if not probe.ok] == []
