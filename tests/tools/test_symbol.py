import pytest

from tests.support.agent import use


@pytest.mark.parametrize("name", ["total", "Cart.total", "Cart::total"])
def test_a_name_gives_its_definition_and_every_line_that_names_it(repo, name):
    repo.commit({"cart.py": "class Cart:\n    def total(self):\n        return 1\n", "a.md": "subtotal\n  total\n"})

    assert use(repo, "Symbol", name=name).text.split("\n") == [
        "Defined at cart.py:2-3 (function in Cart)",
        "    2\t    def total(self):",
        "    3\t        return 1",
        "Named at:",
        "a.md:2:total",
        "cart.py:2:def total(self):",
    ]


@pytest.mark.parametrize("name", ["", "Cart.", "::", "two words"])
def test_what_is_not_a_name_is_refused(repo, name):
    repo.commit({"cart.py": "total = 1\n"})
    assert use(repo, "Symbol", name=name).is_error


def test_a_common_name_gets_a_bounded_answer_that_says_so(repo):
    repo.commit({f"m{number}.py": "def run():\n" + "    run()\n" * 100 for number in range(30)})

    shown = use(repo, "Symbol", name="run").text

    assert shown.count("Defined at") == 20 and shown.count("\n") < 400
    assert "More definitions" in shown and "Use Read." in shown and shown.endswith("Use Grep with a path.]")
