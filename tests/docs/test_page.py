from pathlib import Path

import pytest

from tests.docs.page import PageError, run


@pytest.fixture
def run_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_text(text, gpu=False):
        Path("page.md").write_text(text)
        run(Path("page.md"), gpu)

    return run_text


def test_blocks_share_files_and_names_in_the_order_of_the_page(run_text):
    run_text(
        "```yaml\n# specs/a.yaml\nkey: value\n```\n"
        "```python\nword = open('specs/a.yaml').read().split()[-1]\n```\n"
        "```python\nopen('b', 'w').write(word)\n```\n"
        "```sh\ncp b c\n```\n"
    )
    assert Path("c").read_text() == "value"


@pytest.mark.parametrize(
    ("mark", "gpu", "is_run"),
    [("needs-gpu", False, False), ("needs-gpu", True, True), ("not-run: a reason", True, False)],
)
def test_a_mark_decides_whether_a_block_runs(run_text, mark, gpu, is_run):
    run_text(f"<!-- {mark} -->\n```sh\ntouch ran\n```\n", gpu)
    assert Path("ran").exists() == is_run


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Words.\n\n```sh\nfalse\ntrue\n```\n", "page.md:3: exit status 1"),
        ("<!-- fails -->\n```sh\ntrue\n```\n", "exit status 0"),
        ("```python\nprint('got 1')\n```\n\n```text\nexpected 1\n```\n", "the page shows 'expected 1'"),
        ("```bash\ntrue\n```\n", "language is one of"),
        ("<!-- skip -->\n```sh\ntrue\n```\n", "mark one of"),
    ],
)
def test_a_page_that_is_wrong_fails(run_text, text, message):
    with pytest.raises(PageError, match=message):
        run_text(text)
