import pytest

from kernspec.conformance.mutation.sites import mutants_of


@pytest.mark.parametrize(
    ("text", "changes"),
    [
        ("x = a * 2 < f(b, c) & m;", {"a * 2 <= f(b, c)", "a * 2 >= f(b, c)"}),
        ("x = ok & (a == b); y = m & (n >> 1);", {"true", "a != b"}),
        ("p[row * n + k] = -q;", {"row * n - k", "k * n + row"}),
        ("Pack<T, 4> v = load<Pack<T, 4>>(p); T* q = &v[0];", set()),
        ("__syncthreads(); int t = threadIdx.x; // a < b", {"void()", "blockIdx.x"}),
        ("float t[8][9]; t[i][j] = ok ? 1e-3f : 0;", {"t[j][i]", "true"}),
        ("for (int k = 0; k != n; ++k) s += 1;", {"1", "k == n"}),
        ("#ifdef __CUDA_ARCH__\nx = a == b;\n#else\nx = c == d;\n#endif", {"c != d"}),
    ],
)
def test_each_site_gets_its_faults(text, changes):
    assert {mutant.fault.text for mutant in mutants_of(f"void f() {{\n{text}\n}}")} == changes


def test_a_guard_is_dropped_whole_and_term_by_term():
    changes = [each.change for each in mutants_of("void f() { if (a && !b && c) return; if (d || e) g(); }")]
    assert changes == [
        *("a && !b && c -> false", "a -> true", "!b -> true", "c -> true"),
        *("d || e -> true", "d -> false", "e -> false"),
    ]


def test_a_site_is_shared_by_variants_and_not_by_functions_or_repeats():
    def sites(text):
        return [mutant.site for mutant in mutants_of(text)]

    assert sites("void f() { float16 a = i == 8; }") == sites("void f() { bfloat16 a = i == 256; }")
    assert len(set(sites("void f() {\na = i == 8;\na = i == 8;\n}\nvoid g() {\na = i == 8;\n}"))) == 3
