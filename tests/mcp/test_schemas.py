import json
import select
import socket

import pytest
from pydantic import ValidationError

from agentd.mcp.schemas import shape_of
from tests.support.mcp_server import generated_tools

NUMBER = {"type": "integer"}


def shape(**schema):
    return shape_of(json.dumps({"type": "object", **schema}, ensure_ascii=False))


def accepts(shape, given):
    try:
        shape.input_model.model_validate(given)
    except ValidationError:
        return False
    return True


def test_an_ordinary_schema_is_passed_on_as_it_is():
    schema = next(generated_tools(1))["inputSchema"]

    made = shape(**schema, **{"$schema": "http://json-schema.org/draft-07/schema#"})

    assert (made.schema, made.note) == (schema, "")


def test_references_inside_the_schema_are_followed():
    made = shape(properties={"n": {"$ref": "#/$defs/n"}}, **{"$defs": {"n": NUMBER}})

    assert (accepts(made, {"n": 1}), accepts(made, {"n": "1"}), made.note) == (True, False, "")


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"n": NUMBER}, "anyOf": [{"required": ["n"]}, {"required": ["m"]}]},
        {"properties": {"n": NUMBER, "filter[state]": {"type": "string"}}},
        {"properties": {"n": NUMBER | {"description": "Long. " * 9000}}},
        {"properties": {"n": NUMBER | {"description": "Half \ud83d"}}},
        {
            "$schema": "http://json-schema.org/draft-04/schema#",
            "properties": {"n": NUMBER | {"minimum": 0, "exclusiveMinimum": True}},
        },
    ],
)
def test_a_schema_that_the_api_would_refuse_moves_to_the_description_and_still_holds(schema):
    made = shape(**schema)

    assert made.schema == {"type": "object", "properties": {"n": {}}}
    assert '"n": {"type": "integer"' in made.note
    assert len(made.note.encode()) < 8100
    assert (accepts(made, {"n": 1}), accepts(made, {"n": "1"})) == (True, False)


@pytest.mark.parametrize(
    "rule", [{"type": "text"}, {"pattern": r"\p{L}+"}, {"$ref": "#/$defs/missing"}, {"$ref": "#/properties/n"}]
)
def test_a_schema_that_cannot_be_applied_leaves_the_check_to_the_server(rule):
    assert accepts(shape(properties={"n": rule}), {"n": "x"})


def test_a_remote_reference_is_not_fetched():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        made = shape(properties={"n": {"$ref": f"http://127.0.0.1:{listener.getsockname()[1]}/n.json"}})

        assert accepts(made, {"n": 1})
        assert select.select([listener], [], [], 0)[0] == []
