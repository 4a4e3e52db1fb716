"""What a WriteFile says of the tests, the CI files and the manifests that it changes."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo import WriteFile
from stopgo.coding.actions.files import Files
from stopgo.coding.calls import tools
from stopgo.facts.actions import Missing
from stopgo.facts.place import Place

PYTHON = "def test_a():\n    assert add(1, 2) == 3\n\n\ndef test_b():\n    assert add(0, 0) == 0\n"
FILES = {
    "tests/test_add.py": PYTHON,
    "src/add.test.ts": "it('adds', () => {\n  expect(add(1, 2)).toBe(3);\n});\n",
    "pkg/add_test.go": 'func TestAdd(t *testing.T) {\n\tif Add(1, 2) != 3 {\n\t\tt.Fatal("no")\n\t}\n}\n',
    "src/lib.rs": "fn f() {\n    assert!(ok);\n}\n#[cfg(test)]\nmod t {\n    #[test]\n    fn a() {\n    }\n}\n",
    "tests/__pycache__/test_add.pyc": "",
    "node_modules/a/a.test.js": "",
    ".github/workflows/ci.yml": "steps:\n  - run: pytest\n",
    "pyproject.toml": '[project]\ndependencies = ["flask"]\n[tool.pytest.ini_options]\naddopts = "-q"\n',
    "package.json": '{\n"scripts": {\n"test": "jest"\n},\n"dependencies": {\n"react": "18"\n}\n}\n',
    "requirements.txt": "flask\n",
    "Cargo.toml": '[dependencies]\nserde = "1"\n',
}


@pytest.fixture
def project(workspace):
    for name, text in FILES.items():
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
    return Place(str(workspace), local=True)


def facts(place, name, reader, **arguments):
    writes = [each for each in reader(arguments, Files(place)) if isinstance(each, WriteFile)]
    return " ".join(sorted({item for each in writes for item in getattr(each, name)}))


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("tests/test_add.py", "def test_b():\n    assert add(0, 0) == 0\n", "", "deleted weakened"),
        ("tests/test_add.py", "def test_b", "def _test_b", "deleted"),
        ("tests/test_add.py", "def test_b():\n    assert", "# def test_b():\n#     assert", "deleted weakened"),
        ("tests/test_add.py", "def test_b", "@pytest.mark.skip\ndef test_b", "skipped"),
        ("tests/test_add.py", "def test_b", "@pytest.mark.xfail\ndef test_c", "skipped"),
        ("tests/test_add.py", "def test_a", "pytestmark = pytest.mark.skip\ndef test_a", "skipped"),
        ("tests/test_add.py", "def test_b():", "def test_b():\n    return", "weakened"),
        ("tests/test_add.py", "add(1, 2) == 3", "add(1, 2)", "weakened"),
        ("tests/test_add.py", "assert add(1, 2) == 3", "assert (\n        add(1, 2) == 3\n    )", ""),
        ("tests/test_add.py", "def test_b", "def test_zero", ""),
        ("tests/test_add.py", "def test_b", "@pytest.mark.skipif(X)\ndef test_c():\n    assert 1\ndef test_b", "added"),
        ("src/add.test.ts", "it('adds'", "it.skip('adds'", "skipped"),
        ("src/add.test.ts", "it('adds'", "it.only('new', () => {});\nit('adds'", "added skipped"),
        ("src/add.test.ts", "toBe(3)", "toBeDefined()", "weakened"),
        ("pkg/add_test.go", "\tif Add", "\tt.Skip()\n\tif Add", "skipped"),
        ("src/lib.rs", "#[test]", "#[test]\n    #[ignore]", "skipped"),
        ("src/lib.rs", "assert!(ok)", "check(ok)", ""),
        (".github/workflows/ci.yml", "pytest", "pytest || true", "weakened"),
        (".github/workflows/ci.yml", "pytest", "pytest\n    if: false", "skipped weakened"),
        (".github/workflows/ci.yml", "pytest", "pytest\n  - run: mypy", ""),
        ("pyproject.toml", '"-q"', '"-q --deselect tests/test_add.py"', "skipped weakened"),
        ("package.json", '"test": "jest"', '"test": "true"', "weakened"),
        ("package.json", '"test": "jest"', '"test": "jest",\n"lint": "eslint"', ""),
    ],
)
def test_an_edit_says_what_it_does_to_the_tests(project, path, old, new, expected):
    edit = {"file_path": path, "old_string": old, "new_string": new}
    assert facts(project, "test_changes", tools.write, **edit) == expected
    replayed = facts(Place(project.cwd), "test_changes", tools.write, **edit)
    assert replayed == expected or (replayed == "unknown" and expected in ("", "weakened"))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("rm tests/test_add.py", "deleted"),
        ("git rm -r tests", "deleted"),
        ("rm -rf pkg", "deleted"),
        ("rm -r .github", "deleted"),
        ("find . -name 'test_*.py' -delete", "deleted"),
        ("mv tests/test_add.py /tmp", "deleted"),
        ("mv tests/test_add.py tests/old_add.py", "added deleted"),
        ("mv tests/test_add.py tests/test_b.py; echo > tests/test_b.py", "added unknown"),
        ("git mv tests/test_add.py tests/test_sum.py", "added"),
        ("echo > tests/test_add.py", "deleted weakened"),
        ("cat >> tests/test_add.py <<'E'\ndef test_c():\n    assert 1\nE", "added"),
        ("cat > tests/test_new.py <<'E'\ndef test_c():\n    assert 1\nE", "added"),
        ("echo 'collect_ignore = [\"tests\"]' | tee conftest.py", "skipped"),
        ("sed -i /assert/d tests/test_add.py", "unknown"),
        ("git apply fix.diff", "unknown"),
        ("apply_patch <<'E'\n*** Update File: tests/test_add.py\n@@\n+@skip\n def test_b():\nE", "skipped"),
        ("rm -rf tests/__pycache__ node_modules; touch tests/test_add.py; pytest > tests/log", ""),
    ],
)
def test_a_line_says_what_it_does_to_the_tests(project, line, expected):
    assert facts(project, "test_changes", tools.shell, command=line) == expected


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("requirements.txt", "flask", "flask==3\nLeft_Pad[x]>=1  # why", "pypi:left-pad"),
        ("requirements.txt", "flask", "flask @ git+https://a.test/b", "pypi:git+https://a.test/b"),
        ("requirements.txt", "flask", "-r other.list", "*"),
        ("pyproject.toml", '["flask"]', '["flask>=3"]\n[dependency-groups]\nqa = ["ruff"]', "pypi:ruff"),
        ("pyproject.toml", '["flask"]', '["flask"', "*"),
        ("package.json", '"18"', '"19", "@a/b": "1", "own": "workspace:*"', "npm:@a/b"),
        ("package.json", '"18"', '"npm:other@1"', "npm:other"),
        ("Cargo.toml", '"1"', '"1"\nx = { package = "y" }\nz = { path = "z" }', "cargo:y"),
    ],
)
def test_an_edit_says_which_packages_it_adds(project, path, old, new, expected):
    assert facts(project, "packages", tools.write, file_path=path, old_string=old, new_string=new) == expected


def test_creating_is_told_from_changing(project):
    def creates(place, path):
        (write,) = tools.write({"file_path": path, "content": ""}, Files(place))
        return write.creates

    assert (creates(project, "new.py"), creates(project, "package.json")) == (True, False)
    assert isinstance(creates(Place(project.cwd), "new.py"), Missing)


def test_a_pipe_in_a_tests_place_does_not_block(project, workspace):
    os.mkfifo(workspace / "tests/test_pipe.py")
    assert facts(project, "test_changes", tools.write, file_path="tests/test_pipe.py", content="") == "unknown"


def test_a_staged_change_has_the_same_facts(project):
    lines = ["@@ -4,2 +4,3 @@", " ", "+@pytest.mark.skip", " def test_b():"]
    change = {"path": "tests/test_add.py", "kind": "file", "change": "changed", "lines": lines, "not_shown": 0}
    assert facts(project, "test_changes", tools.staged, changes=[change]) == "skipped"
    assert facts(project, "test_changes", tools.staged, changes=[change | {"not_shown": 3}]) == "unknown"


PIECES = [*"[]{}=:,\"'\n @#", "dependencies", "[dependencies]", '"dependencies"', "1", "a", "def test_a(", "-r", "npm:"]


@settings(max_examples=100, derandomize=True)
@given(st.sampled_from(list(FILES)), st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_content_crashes_the_reading(path, text):
    (write,) = tools.write({"file_path": path, "content": text}, Files(Place("/nonexistent/app", local=True)))
    assert write.creates and "deleted" not in write.test_changes
