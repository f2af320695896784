import pytest
from pydantic import ValidationError

from agentd.errors import UsageError, sole_match
from agentd.invalid import validation_text
from agentd.protocol import Hello, Push

IDS = ["ab", "ab12", "cd34", "Shop"]


@pytest.mark.parametrize(("typed", "meant"), [("ab", "ab"), ("ab1", "ab12"), ("CD", "cd34"), ("Sh", "Shop")])
def test_an_id_is_found_by_its_start_and_a_whole_one_wins(typed, meant):
    assert sole_match("job", typed, IDS, "") == meant


@pytest.mark.parametrize(("typed", "cause"), [("a", "fits several jobs: ab, ab12"), ("", "no job"), ("12", "no job")])
def test_a_start_that_fits_no_id_or_several_is_refused(typed, cause):
    with pytest.raises(UsageError, match=cause):
        sole_match("job", typed, IDS, "")


def test_a_validation_error_names_the_places_and_leaves_out_the_input():
    with pytest.raises(ValidationError) as caught:
        Push.model_validate({"remote": ["hunter2"], "refs": [{}]})

    assert validation_text(caught.value, within=["scope"], limit=2) == (
        "scope.remote: Input should be a valid string; scope.refs.0.local_ref: Field required"
    )


def test_a_validation_error_of_the_whole_input_has_no_place():
    with pytest.raises(ValidationError) as caught:
        Hello.model_validate_json("{")

    assert validation_text(caught.value).startswith("Invalid JSON")
