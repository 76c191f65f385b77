import re
from pathlib import Path


def test_the_examples_run_with_no_data(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs/data.md").read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("JSSVM_DATA", str(tmp_path))
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    assert examples
    for example in examples:
        exec(example, {})
