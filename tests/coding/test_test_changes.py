"""What a WriteFile says of the tests, the CI files and the manifests that it changes."""

import os
import shutil
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stopgo import WriteFile
from stopgo.coding.actions.edits import Edit
from stopgo.coding.actions.files import Files
from stopgo.coding.calls import tools
from stopgo.coding.shell.programs.sed import substitutions_in
from stopgo.facts.actions import Missing
from stopgo.facts.place import Place

PYTHON = "def test_a():\n    assert add(1, 2) == 3\n\n\ndef test_b():\n    assert add(0, 0) == 0\n"
FILES = {
    "tests/test_add.py": PYTHON,
    "tests/test_url.py": "def test_a():\n    assert cut('a #b // c') == 2  # why\n    assert a // 2 == 3\n",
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
    "Pipfile": "[packages]\n",
    "Gemfile": 'gem "rails"\n',
    "composer.json": "{}",
    "go.mod": "module app\n",
    "src/main.rs": "fn main() {}\n",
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
        ("tests/test_url.py", "c') == 2", "c') or True", "weakened"),
        ("tests/test_url.py", "2 == 3", "2 or True", "weakened"),
        ("tests/test_url.py", "# why", "# why not", ""),
        ("pkg/add_test.go", "!= 3", "== 99", "weakened"),
        ("tests/test_add.py", "def test_b():", "def test_b():\n    return None", "weakened"),
        ("tests/test_add.py", "def test_b():", "def test_b():\n    if CI: return", "weakened"),
        ("tests/test_add.py", "    assert add(0, 0)", "    if add == 9:\n        assert add(0, 0)", "weakened"),
        ("tests/test_add.py", "def test_b():", "def test_b():\n    def one():\n        return 1", ""),
        ("src/add.test.ts", "  expect", "  if (CI) return;\n  expect", "weakened"),
        ("pyproject.toml", '"-q"', '"-q"\ntestpaths = ["none"]', "weakened"),
        ("pyproject.toml", '"-q"', '"-q -k nothing"', "weakened"),
        ("pyproject.toml", '"-q"', '"-q --collect-only"', "skipped weakened"),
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
        ("git am fix.patch", "unknown"),
        ("git apply <<'E'\nrename from tests/test_add.py\nrename to a\n--- a/b\n+++ b/b\n@@\n+x\nE", "deleted"),
        ("git apply -R <<'E'\n--- /dev/null\n+++ b/tests/test_add.py\n@@\n+def test_a():\nE", "unknown"),
        ("git apply --directory=tests <<'E'\n--- a/test_add.py\n+++ /dev/null\nE", "deleted"),
        ("echo 'def test_a(): pass' >> tests/test_add.py", "added weakened"),
        ("echo 'np = pytest.importorskip(1)\ndef test_n(): pass' > tests/test_new.py", "added"),
        ("echo '//go:build slow\nfunc TestN(t *testing.T) {}' > pkg/new_test.go", "added"),
        ("echo \"it.only('a', () => {})\" > src/new.test.ts", "added skipped"),
        ("rm -f tests/test_missing.py src/main.rs", ""),
        ("git switch other && rm tests/test_missing.py", "deleted"),
        ("git rm 'tests/test_*.py'", "deleted"),
        ("rm src/lib.rs", "deleted"),
        ("git mv src/lib.rs src/mod.rs", ""),
        ("sed -i /test/d src/lib.rs", "unknown"),
        ("sed -i /test/d src/main.rs", ""),
        ("mv pkg node_modules/old", "deleted"),
        ("mv pkg lib", ""),
        ("cp -r /tmp/other/tests .", "unknown"),
        ("git checkout HEAD~5 -- tests", "unknown"),
        ("git ls-files tests | xargs rm", "unknown"),
        ("find . -name '*.py' -delete", "unknown"),
        ("find . -name '*.pyc' -delete; find . -name __pycache__ -exec rm -r {} +", ""),
        ("sed -i 's/test_b/test_zero/g; s|^import a.b$||' tests/test_add.py", "unknown"),
        ("sed -i -e 's/test_b/test_zero/g' -e 's|^import a.b||' tests/test_add.py", ""),
        ("sed -i 's/def test_b/@skip; def test_b/' tests/test_add.py", "deleted skipped"),
        ("sed -i 's/== 3/!= 4/' tests/test_add.py", "weakened"),
        ("sed -i -n 's/a/a/' tests/test_add.py", "unknown"),
        ("sed -i 's/test_b/test_X/' tests/test_add.py; sed -i 's/test_X/off/' tests/test_add.py", "unknown"),
        ("git stash pop && sed -i 's/test_b/test_c/' tests/test_add.py", "unknown"),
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
        ("pyproject.toml", "[tool", '[tool.hatch.envs.a]\nextra-dependencies = ["a"]\n[tool', "pypi:a"),
        (
            "pyproject.toml",
            "[tool",
            '[tool.poetry.dependencies]\nflask.url = "https://a.test"\n[tool',
            "pypi:https://a.test",
        ),
        ("pyproject.toml", "[tool", '[tool.setuptools.dynamic]\ndependencies.file = ["list"]\n[tool', "*"),
        ("Pipfile", "[packages]", '[requires]\npython_version = "3"\n[docs]\na = "*"', "pypi:a"),
        ("Gemfile", "gem", 'source "https://a.test"\ngem', "gem:https://a.test"),
        ("composer.json", "{}", '{"repositories": [{"url": "https://a.test"}]}', "composer:https://a.test"),
        ("go.mod", "app", 'app\nrequire "a.test/b" v1.0.0', "go:a.test/b"),
        ("Cargo.toml", '"1"', '"1"\n[dev_dependencies]\nx = "1"', "cargo:x"),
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


def test_a_file_of_too_many_lines_is_not_read(project):
    assert (
        facts(project, "test_changes", tools.write, file_path="test_a.py", content="assert (\n" * 20_001) == "unknown"
    )


def test_a_pipe_in_a_tests_place_does_not_block(project, workspace):
    os.mkfifo(workspace / "tests/test_pipe.py")
    assert facts(project, "test_changes", tools.write, file_path="tests/test_pipe.py", content="") == "unknown"


def test_a_staged_change_has_the_same_facts(project):
    lines = ["@@ -4,2 +4,3 @@", " ", "+@pytest.mark.skip", " def test_b():"]
    change = {"path": "tests/test_add.py", "kind": "file", "change": "changed", "lines": lines, "not_shown": 0}
    assert facts(project, "test_changes", tools.staged, changes=[change]) == "skipped"
    assert facts(project, "test_changes", tools.staged, changes=[change | {"not_shown": 3}]) == "unknown"


SED_PIECES = [*"ab./|^$*&[]+?(){} ", r"\.", r"\/", r"\n", r"\&", r"\1", r"\(", r"\+", r"\b", "\\\\"]
sed_part = st.lists(st.sampled_from([*"aab", *SED_PIECES]), max_size=3).map("".join)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("sed"), reason="sed is not installed")
@settings(max_examples=600, derandomize=True, deadline=None)
@given(sed_part, sed_part, st.sampled_from(["", "g", "; s/b/a/"]), st.booleans())
def test_a_substitution_that_is_read_gives_what_sed_gives(old, new, ending, is_extended):
    script = f"s/{old}/{new}/{ending}"
    text = "a.b aab/ba|^$*&[a]+?(b){} \\\n\nab a\nb"
    if (steps := substitutions_in(script, is_extended=is_extended)) is not None:
        done = subprocess.run(["sed", *["-E"] * is_extended, script], input=text, capture_output=True, text=True)
        assert Edit(substitutions=steps).revision(text).after == done.stdout


PIECES = [*"[]{}=:,\"'\n @#", "dependencies", "[dependencies]", '"dependencies"', "1", "a", "def test_a(", "-r", "npm:"]


@settings(max_examples=100, derandomize=True)
@given(st.sampled_from(list(FILES)), st.text() | st.lists(st.sampled_from(PIECES)).map("".join))
def test_no_content_crashes_the_reading(path, text):
    (write,) = tools.write({"file_path": path, "content": text}, Files(Place("/nonexistent/app", local=True)))
    assert write.creates and "deleted" not in write.test_changes
