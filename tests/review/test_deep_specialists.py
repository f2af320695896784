"""Which specialists a change calls for."""

import pytest

from tests.support.project import CART


@pytest.mark.parametrize(
    ("files", "chosen"),
    [
        ({"README.md": "Keep the password in a lock box.\n", "tax.py": "# no thread\nRATE = 2\n"}, []),
        ({"Db.java": "class Db { void f() { executeQuery(text); } }\n"}, ["security"]),
        ({"cart.py": CART.replace("prices, discount", "discount, prices")}, ["compatibility"]),
        ({"cart.py": None}, ["compatibility"]),
        ({"tests/run.go": "var mu sync.Mutex\n"}, ["concurrency", "tests"]),
    ],
)
def test_specialists_are_chosen_by_what_the_change_touches(project, reviewer, files, chosen):
    project.commit(files)

    requests = reviewer.review(depth="deep", dry_run=True)["requests"]

    assert [request["prompt"].partition("# Your speciality: ")[2].split()[0] for request in requests] == [
        "correctness",
        *chosen,
    ]
