"""JSON Schema, GBNF and the reasoning budget. jsonschema and re say what is right."""

import json
import os
import random
import re
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from chat.constraints import INTEGER, SCHEMAS, STRING, record, validate


@pytest.mark.parametrize("name", SCHEMAS)
def test_random_replies_fit_the_schema(constraints, name):
    for reply in constraints.replies(12, schema=SCHEMAS[name]):
        validate(reply["text"], SCHEMAS[name])


def agree(constraints, schema, texts, is_valid=None):
    is_valid = is_valid or (lambda text: Draft202012Validator(schema).is_valid(json.loads(text)))
    allowed = [text for text in texts if is_valid(text)]
    constraints.check(allowed, [text for text in texts if text not in allowed], schema=schema, check_masks=False)


def test_ranges_allow_exactly_their_numbers(constraints):
    generator = random.Random(1)
    numbers = [0, 1, 2, 9, 10, 11, 99, 100, 101, 109, 110, 2999, 3000, 2**53 - 1, 2**53, 2**63 - 1]
    numbers += [0.001, 0.1, 0.11, 0.5, 0.999, 1.5, 9.99, 10.01, 100.5]
    numbers += [-number for number in numbers if number]
    for _ in range(80):
        low, high = sorted(generator.sample(numbers, 2))
        schema = {"type": generator.choice(["integer", "number"])}
        schema[generator.choice(["minimum", "exclusiveMinimum", "title"])] = low
        schema[generator.choice(["maximum", "exclusiveMaximum", "title"])] = high
        schema.pop("title", None)
        if any(Draft202012Validator(schema).is_valid(number) for number in numbers):
            agree(constraints, schema, [str(number) for number in numbers])
    constraints.check(["1e-5", "2.50", "1.0E+10"], ["01", "1.", "1e999", "-1e5"], schema={"minimum": 0})


@pytest.mark.parametrize(
    "pattern",
    [
        r"\S",
        r"^a+$",
        r"^a|b$",
        r"^[^\n\"]*$",
        r"(ab){2,}",
        r"^\w\W?\s*$",
        r"^[\d\-a-]{1,2}?$",
        r"^(?:é|\\|\x22)+$",
        "^.$",
    ],
)
def test_patterns_allow_exactly_their_strings(constraints, pattern):
    generator = random.Random(1)
    strings = {
        "".join(generator.choices(["a", "b", "ab", " ", "\n", '"', "\\", "1", "-", "é"], k=n % 4)) for n in range(300)
    }
    regex = re.compile(pattern.replace("$", r"\Z"), re.ASCII)
    texts = [json.dumps(string, ensure_ascii=False) for string in sorted(strings)]
    agree(constraints, {"pattern": pattern}, texts, lambda text: regex.search(json.loads(text)))


def test_a_length_counts_characters_however_they_are_written(constraints):
    strings = ["", "a", 'a"', "\n\\\t", "日本語", "😀😀😀", "abcd", "😀\n😀\n"]
    texts = [json.dumps(string, ensure_ascii=escaped) for string in strings for escaped in (False, True)]
    agree(constraints, {"minLength": 2, "maxLength": 3}, texts)
    agree(constraints, {"maxLength": 2000}, [json.dumps("\n" * length) for length in (0, 129, 2000, 2001)])


@pytest.mark.parametrize(("least", "most"), [(0, 64), (0, 65), (63, 128), (200, 200), (130, 4200)])
def test_long_repetitions_are_counted_exactly(constraints, least, most):
    lengths = {0, 63, 64, 65, 127, 128, 4095, 4096, max(least - 1, 0), least, most - 1, most, most + 1}
    agree(constraints, {"minLength": least, "maxLength": most}, [json.dumps("a" * length) for length in lengths])


def test_a_string_is_one_that_parsers_take(constraints):
    constraints.check([r'"\/\u00e9\ud83d\ude00"'], ['"\t"', r'"\ud83d"', r'"\ude00"', r'"\x"'], schema=STRING)


def test_properties_come_in_order_and_whitespace_is_free_but_bounded(constraints):
    constraints.check(
        ['{"b":1}', '{\n  "a": "",\n  "b": 1 ,"c":2\n}'],
        [
            '{"b":1,"a":""}',
            '{"a":""}',
            '{"b":1,}',
            '{"b":1,"z":1}',
            "{" + " " * 99 + '"b":1}',
            '{"b":1}⟂ ',
            '⟂ {"b":1}',
        ],
        schema=record(["b"], a=STRING, b=INTEGER, c=INTEGER),
    )


def test_other_properties_cannot_take_a_listed_name(constraints):
    schema = {**record(ab=STRING), "additionalProperties": INTEGER}
    agree(constraints, schema, ['{"ab":""}', '{"ab":1}', '{"a":1,"abc":2}', '{"abc":""}', r'{"\u0061b":1}', "{}"])


def test_references_may_be_recursive_and_escaped(constraints):
    node = record(["v"], v={"$ref": "#/$defs/a~1b%20c", "maximum": 5}, kids={"items": {"$ref": "#"}})
    texts = ['{"v":1,"kids":[{"v":2,"kids":[{"v":3}]}]}', '{"v":1,"kids":[{"v":6}]}', '{"v":1,"kids":[{}]}', '{"v":""}']
    agree(constraints, {**node, "$defs": {"a/b c": INTEGER}}, texts)


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        (record(a={"type": "array", "uniqueItems": True}), "'uniqueItems' at a"),
        (record(a={"items": record(b={"not": STRING})}), "'not' at a[].b"),
        ({"multipleOf": 3}, "'multipleOf'"),
        ({"pattern": "^(?!a)"}, "'pattern' (it has a lookaround"),
        ({"pattern": r"(a)\1"}, r"'pattern' (it has '\1')"),
        ({"pattern": "(a$)b"}, "'pattern'"),
        ({"pattern": "^a+$", "maxLength": 3}, "'maxLength' beside 'pattern'"),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "'oneOf'"),
        ({"oneOf": [record(a=STRING), record(b=STRING)]}, "'oneOf'"),
        ({"$ref": "#/nowhere"}, "'$ref'"),
        ({"$ref": "other.json"}, "'$ref'"),
        ({"type": "str"}, "a malformed 'type'"),
        ({"type": "string", "maxLength": "5"}, "a malformed 'maxLength'"),
        ({"type": "integer", "minimum": 0.2, "maximum": 0.8}, "no value satisfies"),
        (record(["a"], a=False), "no value satisfies"),
        ([], "not an object"),
    ],
)
def test_what_cannot_be_enforced_is_an_error_that_names_it(constraints, schema, message):
    assert message in constraints.ask(schema=schema)["error"]


def nested(depth):
    return {"items": nested(depth - 1)} if depth else STRING


def doubling(keyword):
    levels = {f"d{i}": {keyword: [{"$ref": f"#/$defs/d{i + 1}"}] * 2} for i in range(25)}
    return {"$ref": "#/$defs/d0", "$defs": {**levels, "d25": STRING}}


HOSTILE_SCHEMAS = {
    "deep": nested(100),
    "circular": {"$ref": "#"},
    "doubling allOf": doubling("allOf"),
    "doubling anyOf": doubling("anyOf"),
    "crossed": {"allOf": [{"anyOf": [{"minLength": i}, {"maxLength": 99 + i}]} for i in range(40)]},
    "wide": record(**{f"p{i}": STRING for i in range(2000)}),
    "long enum": {"enum": [f"value {i}" for i in range(30_000)]},
    "deep pattern": {"pattern": "(" * 1000 + ")" * 1000},
    "repeating pattern": {"pattern": "a{999999999}"},
}


@pytest.mark.parametrize("name", HOSTILE_SCHEMAS)
def test_a_hostile_schema_is_refused_as_a_format_and_relaxed_in_a_tool(constraints, name):
    assert re.search("cannot enforce|too large", constraints.ask(schema=HOSTILE_SCHEMAS[name])["error"])
    schema = json.loads(json.dumps(record(a=HOSTILE_SCHEMAS[name])).replace('"#', '"#/properties/a'))
    tools = [{"function": {"name": "f", "parameters": schema}}]
    value = "[]" if name == "deep" else '""'
    call = f'{{"name":"f","parameters":{{"a":{value}}}}}'
    assert (
        "tool f" in constraints.check([call], [call.replace('"a"', '"b"')], tools=tools, syntax="Llama 3 JSON")["log"]
    )


def test_gbnf_as_llama_cpp_writes_it(constraints):
    grammar = r"""# A comment.
root ::= 1st ("," ws true){1,2} end   # another
1st ::= [^\x00-`{-\U0010FFFF]+ | "\x41B" | "\[\u00e9\]" | "<" . ">"
true ::= [a\]-]?? |
    Token
Token ::= "t" <think>
ws ::= | " " | "\n"{2,}
end ::=
"""
    allowed = ["ab,", "AB, ],\n\n\n-", "[é],t<think>", "<日>,a"]
    for source in (grammar, "\ufeff" + grammar.replace("\n", "\r\n")):
        constraints.check(allowed, ["ab", "ab,,,", "aB,", "ab,\na", "<日本>,"], grammar=source)


def test_gbnf_may_be_left_recursive_or_match_nothing_at_all(constraints):
    constraints.check(["", "1+1+1"], ["1+"], grammar='root ::= sum?\nsum ::= sum "+1" | "1"')


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ('start ::= "a"', "the rule 'root' is not defined"),
        ("root ::= thing", "the rule 'thing' is not defined"),
        ('root ::= a\na ::= ("b"', "line 2: expected ')'"),
        ('root ::= "a', "ends too soon"),
        (r'root ::= "\q"', r"unknown escape '\q'"),
        ("root ::= [z-a]", "backwards"),
        ('root ::= "a"{3,2}', "malformed"),
        ("root ::= !<think>", "negated token"),
        ("root ::= <[257]>", "control token"),
        ("root ::= root", "no text matches"),
        ('root ::= Regex("a")', "the rule 'Regex' is not defined"),
        ('root ::= "a"{99999}', "above 2000"),
        pytest.param("root ::= " + "(" * 100_000, "nest more than 64", id="deep"),
        pytest.param('root ::= "a"' + "*" * 100_000, "nest more than 64", id="stacked"),
        pytest.param("root ::= " + " ".join(f'"{i}"{{128}}' for i in range(9999)), "too large", id="unrolled"),
        pytest.param("#" * 2**21, "longer than", id="long"),
    ],
)
def test_a_bad_grammar_is_an_error_that_says_why(constraints, grammar, message):
    assert message in constraints.ask(grammar=grammar)["error"]


@pytest.mark.skipif("LLAMA_CPP" not in os.environ, reason="needs a checkout of llama.cpp")
def test_the_grammars_of_llama_cpp(constraints):
    paths = list(Path(os.environ["LLAMA_CPP"], "grammars").glob("*.gbnf"))
    assert paths
    for path in paths:
        constraints.run(grammar=path.read_text(), replies=1)


def test_a_format_holds_for_the_answer_and_not_for_reasoning(constraints):
    rules = {"grammar": 'root ::= "yes" | "<b>"'}
    constraints.check(["hm</think>\n\nyes", "</think><b>"], ["hm⟂", "hm</think>⟂no"], in_reasoning=True, **rules)
    constraints.check(["<think>no</think>\nyes", "yes", "<b>"], ["⟂\nyes", "<t⟂x"], may_reason=True, **rules)
    constraints.check(["yes"], ["⟂<think></think>yes"], **rules)


def test_a_format_goes_on_from_a_prefill(constraints):
    constraints.check(["1]"], ["[1]"], schema={"items": INTEGER}, prefill="<think>\n</think>\n\n[")
    constraints.check(["[1]"], ["1]"], schema={"items": INTEGER}, prefill="Here: ")


def test_reasoning_ends_when_its_budget_is_used_up(constraints):
    rules = {"budget": 3, "budget_message": "Stop.", "bytewise": True}
    allowed = ["abcStop.\n</think>any text", "ab</think>any text", "ab語Stop.\n</think>"]
    constraints.check(allowed, ["abc⟂d", "abc⟂</think>"], in_reasoning=True, **rules)
    constraints.check(["<think>abcStop.\n</think>x", "no thought at all"], ["<think>abc⟂d"], may_reason=True, **rules)
    constraints.check(["\n</think>4"], ["⟂hm", "\n⟂hm"], in_reasoning=True, budget=0, bytewise=True)


def test_plain_text_has_no_constraint(constraints):
    assert not constraints.run(in_reasoning=True)["constrained"]
    assert not constraints.run(budget=5)["constrained"]
