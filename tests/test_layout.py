"""Rules of the layout that import-linter cannot hold."""

import ast
from collections import Counter
from pathlib import Path

from rayop.kinds.job.spec import SubmissionMode

ROOT = Path(__file__).parents[1]
MOST_MODULES = 16
JOB = ROOT / "core/rayop/kinds/job"
MODE_FIELDS = {"submission_mode", "submissionMode", "spec.submissionMode"}
MODE_CLASSES = {"SubmissionMode", "K8sJobMode", "HttpMode", "SidecarMode", "InteractiveMode"}


def modules(*folders):
    return [path for folder in folders for path in (ROOT / folder).rglob("*.py")]


def test_no_folder_has_more_than_16_modules():
    paths = modules("core", "plugins", "examples", "benchmarks", "deploy", "tests")
    sizes = Counter(str(path.parent.relative_to(ROOT)) for path in paths)
    assert {folder: size for folder, size in sizes.items() if size > MOST_MODULES} == {}


def names_the_mode(node):
    match node:
        case ast.Name(id=word) | ast.Attribute(attr=word) | ast.Constant(value=str(word)):
            return word in MODE_FIELDS | MODE_CLASSES | set(SubmissionMode)
    return False


def branches_on_the_mode(source):
    """By a comparison, a `match`, a look-up in a table, or `isinstance`."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Compare() | ast.MatchValue() | ast.Call(func=ast.Name(id="isinstance")):
                tested = node
            case ast.Match(subject=tested) | ast.MatchClass(cls=tested):
                pass
            case ast.Subscript(slice=ast.Attribute() as tested):
                pass
            case _:
                continue
        if any(map(names_the_mode, ast.walk(tested))):
            return True
    return False


def test_at_most_one_module_tests_the_submission_mode_outside_its_own():
    shipped = [path for path in modules("core", "plugins") if "tests" not in path.relative_to(ROOT).parts]
    testing = {path for path in shipped if branches_on_the_mode(path.read_text())}
    assert JOB / "validation.py" in testing
    own = {JOB / "spec.py", JOB / "validation.py", *(JOB / "modes").glob("*.py")}
    own.add(JOB / "attempt.py")  # it looks up the mode's module
    test_kit = set(modules("core/rayop/testing"))  # it plays a job's user, who knows the mode
    others = sorted(str(path.relative_to(ROOT)) for path in testing - own - test_kit)
    assert len(others) <= 1, others
