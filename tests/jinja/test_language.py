"""Expressions and statements give what Jinja2 gives."""

import random
import struct

from jinja.oracle import assert_same, render_with_brasa, render_with_jinja2

VARIABLES = {
    "s": " \u3000Hello, жé 🙂\tworld\u00a0\n",
    "odd": "'\"\\\x00\x08\x0c\x1f\x7f\x85\xad\u2028<&>\U000e0001ж",
    "n": 7,
    "x": -2.5,
    "huge": 2**64 - 1,
    "specials": ["inf", "-inf", "nan"],
    "nothing": None,
    "numbers": [3, 1, 2, 1],
    "words": ["b", "A", "a", "ж"],
    "d": {"b": 1, "A": [True, None, 1.0], "ж": {}, "items": "key"},
    "wide": {f"k{i}": i for i in range(40)},
    "people": [{"name": "Ж", "age": 30, "tags": ["x"]}, {"name": "al", "age": 4}, {"name": "Bo", "age": 30}],
}

# One case a line. Several expressions on a line are the items of a tuple, so they are compared as repr() writes them.
EXPRESSIONS = r"""
1 + 2 * 3 - 4, 2 ** 3 ** 2, -n ** 2, 1 ~ 2 * 3, +true, 1_000, 1e3, 1.5E-7, 2 ** -1, 2 ** 62
7 / 2, 6 / 3, -7 // 2, 7 // -2, -7 % 3, 7 % -3, x // 2, x % 2, 7.5 % -2, true + true, 1 // 0.1
1e15, 1e16, 0.0001, 0.00001, -0.0, 0.1 + 0.2, 1e100, huge, huge > n, huge is integer, [huge] | tojson
1 < 2 < 3, 3 > 2 > 2, 1 == 1.0 == true, 'a' < 'b', 'é' > 'z', [1, 2] < [1, 3], [1] < [1, 0], (1,) == [1]
d == d, {'a': 1, 'b': 2} == {'b': 2, 'a': 1}, missing == missing
missing == none, 9007199254740993 == 9007199254740992.0
0 or 'a', 1 and 'b', '' and 1, not 1 == 2, not not s, 1 if 0 else 2 if 0 else 3, (1 if 0) is undefined
'ell' in s, '' in '', 1 in numbers, 'ж' in d, 5 not in numbers, 1 in missing, missing in d, 'k39' in wide
'ab' * 2, 2 * [1], 'a' * -1, (1,) + (2,), numbers + words, numbers, s ~ n ~ x ~ nothing ~ missing ~ d
'a' "b" 'c', '\n\t\\\'\x41\u00e9\U0001F600\101\q', "}}", {'a': {'b': 1}}, (), (1,), [1, 2,], {1: 2, 1.0: 3, none: 4,}
odd, "it's", 'a"b', [missing], namespace(a=1), dict(a=1), dict(d, b=2), dict([(1, 2)]), wide.k17, wide.k40
s[0], s[-1], s[12], s[99], s[-99], s[2:11], s[-8:], s[:-3], s[::-1], s[9:1:-2], s[5:2], s[none:3], 'ab'[-2], 'ab'[-3]
numbers[-1], numbers[4], numbers[1:], numbers[::-1][1:][::2]
numbers[-9:9], numbers[9::-1], numbers[1:] + [9], (1, 2)[1:]
people.0.tags.0, people[1].tags, nothing.a, n['a'], d[numbers], d['items'], d.items is callable, {}['items'] is defined
range(3) | list, range(5, 0, -2) | list, range(2, 2) | list, range(9)[2::3] | list, (range(2) | list) + [5]
s.strip(), s.lstrip(), s.rstrip(), 'xéyxé'.strip('éx')
''.strip(), 'aa'.strip('a'), 'a'.strip(''), '\x1c\x85a\u200b'.strip()
s.split(), s.split(none, 1), s.rsplit(none, 1)
s.split('l'), s.split('l', maxsplit=1), s.rsplit('l', 1), 'aaa'.rsplit('aa')
''.split(), ''.split(','), ' a '.split(none, 0), 'a\r\nb\rc\n\nd\u2028'.splitlines(), 'a\nb'.splitlines(true)
s.startswith(' '), s.endswith(('x', '\n')), s.startswith(()), 'ab'.removeprefix('a'), 'ab'.removesuffix('a')
s.find('w'), s.find('l', 6), s.rfind('l'), s.find('q'), s.count('l'), 'é'.count(''), numbers.count(1), words.index('a')
s.replace('l', '§'), s.replace('l', '', 2), 'aé'.replace('', '-'), 'aé'.replace('', '-', 2), n | replace(7, 8)
s.upper(), s.lower(), 'straße ﬁn'.upper(), "it's a-b_c".title(), "it's a-b_c (dE)" | title, 'éA' | capitalize, n | upper
'§'.join(words), '{}§{}'.format(s, d), '{1}{0}{a}{{}}'.format(1, 2, a=3), '%s§%r %%' % (s, s), '%s' % numbers
'%d %03d %+d %.2f %8.1f' % (x, n, n, x, n), '%-4s§%4s%.2s' % ('é', 'é', 'éab'), '%s-%s' | format(1, 'a')
d.keys() | list, d.values() | list, d.items() | list
d.get('b'), d.get('q'), d.get('q', 1), d | items | list, missing | items | list
d | tojson, odd | tojson, odd | tojson(ensure_ascii=true), s | tojson(true), {1: 2, none: (), false: 1.5} | tojson
d | tojson(indent=2), d | tojson(indent=0), d | tojson(indent='\t'), d | tojson(separators=(',', ':'), sort_keys=true)
specials | map('float') | list | tojson, specials | map('float') | list
'1e3' | int, ' +4 ' | int, 'a' | int, 'a' | int(5), x | int, nothing | int
'2.5' | float, n | float, 'a' | float, x | abs, -3 | abs, x | round, 2.675 | round(2), n | round, x | round(0, 'floor')
s | length, d | count, missing | length, s | first
s | last, d | first, [] | first, numbers | last, 'aé' | list, d | list
missing | default(1), nothing | default(1), nothing | d(1, true), '' | default('a', boolean=true), missing | default
s | trim, 'xax' | trim('x'), nothing | trim, missing | trim, d | string, 'aé' | reverse, numbers | reverse | list
'a\n\nb\n' | indent, 'a\n\nb' | indent(2, true, true), 'a\nb' | indent('> '), '' | indent(first=true)
odd | e, odd | e | e, ('<' | safe) + '<', '<' + ('<' | safe), ('<' | safe) ~ '<', ('< ' | safe | trim) + '<'
words | sort, words | sort(true), words | sort(case_sensitive=true), people | sort(attribute='age,name'), d | sort
d | dictsort, d | dictsort(true), {'a': 2, 'b': 1} | dictsort(by='value'), d | dictsort(reverse=true)
words | unique | list, numbers | unique | list
people | unique(attribute='age') | list, numbers | sum, people | sum('age', 1)
numbers | min, words | max, people | max(attribute='age'), [] | min, numbers | join, people | join('§', 'name')
people | map(attribute='tags.0', default='-') | list
words | map('upper') | list, words | map('replace', 'a', 'b') | list
numbers | select('odd') | list, numbers | reject('>', 1) | list, [0, 1] | select | list, nothing | map('upper') | list
people | selectattr('tags') | list, people | rejectattr('age', 'in', [4]) | list
not [] | select, [] | select is sequence
n is odd, n is even, n is divisibleby 7, n is not divisibleby(2), n is eq 7, n is in numbers, n is ge 7 and true
true is number, true is integer, 1 is true, 1 is sameas true, nothing is sameas none, x is float, false is boolean
missing is iterable, missing is sequence, nothing is iterable, d is sequence, s is iterable, n is sequence, d is mapping
strftime_now('%Y') | length, strftime_now(''), strftime_now('a%%'), bos_token
"""

STATEMENTS = [
    "",
    "a\n",
    "a\n\n",
    "a\r\nb\rc{{ 'd\r\ne' }}\r\n",
    "{ a }} %} #} {",
    "  {% if 1 %}\n  a\n\t{% endif %}\n  {{ 1 }}\n  {# c #}\nb {% if 1 %} c{% endif %}",
    "a \n {%- if 1 -%} \n b \u3000{{- 1 -}}\u00a0 c {#- d -#} e{% endif %}",
    "  {%+ if 1 +%}\na\n  {#+ b +#}\n{{+ 1 }}{% endif %}  {% if 1: %}{% endif %}",
    "{# {{ #}{##}{#-#}a",
    "a\n  {% raw %}\n{{ b }}{% if %}\n  {% endraw %}\nc {%- raw -%} d {%- endraw -%} e",
    "{% if 0 %}a{% elif 0 %}b{% elif 1 %}c{% else %}d{% endif %}{% if 0 %}{{ 1 | unheard_of }}{% endif %}",
    "{% for w in words %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, "
    "loop.length, loop.previtem, loop.nextitem, loop.cycle(1, 2), loop['depth'], loop.other }}{% endfor %}",
    "{% for i in numbers if i > 1 %}{{ i, loop.last, loop.length }}{% endfor %}{% for k in d %}{{ k }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{% for i in 1, 2 %}{{ i }}{% endfor %}{{ i }}",
    "{% for i in missing %}a{% else %}b{% endfor %}{% for i in [1] %}{% break %}{% else %}c{% endfor %}",
    "{% for i in numbers %}{% if i == 1 %}{% continue %}{% elif i == 2 %}{% break %}{% endif %}{{ i }}{% endfor %}",
    "{% for i in [1, 2] %}{% for j in [3, 4] if loop.first %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set ns = namespace(on=1) %}{% for i in numbers if ns.on %}{{ i }}{% set ns.on = i != 1 %}{% endfor %}",
    "{% set a = 1 %}{% for i in [1, 2] %}{{ a }}{% set a = a + i %}{{ a }}{% endfor %}{{ a }}",
    "{% if 1 %}{% set n = n + 1 %}{% endif %}{% set a, b = 1, n %}{{ a, b }}",
    "{% set a = s + 'a' %}{% set b = a + 'b' %}{% set c = a + 'c' %}{{ a, b, c, b + b }}",
    "{% set a = [1] %}{% set b = a + [2] %}{% set c = a + [3] %}{{ a, b, c, b + b, b[:1] + [4], b }}",
    "{% set a %} {{ s }}{% set n = 0 %}{% endset %}{% set b | trim | upper %} b {% endset %}{{ a, b, n }}",
    "{% with n = 1, m = n %}{{ n, m }}{% endwith %}{{ n }}{% filter upper | trim %} a{{ s }}{% endfilter %}",
    "{% generation %}{% set n = 1 %}{{ n }}{% endgeneration %}{{ n }}",
    "{% macro f(a, b=a, c=2) %}{{ a, b, c }}{% endmacro %}{{ f(1), f(1, c=3), f(), f(b=missing), f(1) | length }}",
    "{% macro f() %}{{ a, i }}{% endmacro %}{% set a = 1 %}{% for i in [1] %}{% set a = 2 %}{{ f() }}{% endfor %}",
    "{% for i in [1, 2] %}{% macro f() %}{{ i }}{% endmacro %}{% set g = f %}{{ g() }}{% endfor %}",
    "{% macro f(n) %}{{ n }}{{ f(n - 1) if n }}{% endmacro %}{{ f(50) }}",
    "{% set cut = s.split %}{{ cut('l') }}",
    "a{{ raise_exception('No: ' ~ n) }}",
]

BAD_EXPRESSIONS = r"""
missing.a; missing[0]; missing + 1; 'a' + missing; missing(); missing < 1; missing | int; missing | tojson; missing[1:]
'a' + 1; 1 + 'a'; [1] + (1,); 1 / 0; 1 // 0; 1 % 0
x / 0; -s; 'a' < 1; nothing < 1; d < d; s * s; 1 in s; 1 in n; [] in d
numbers.append(1); d.update(a=1); d.pop('b'); s.unheard_of(); n(); nothing[1:]; s[::0]; s['a':]; s.split(''); s.strip(1)
s.startswith(['a']); ','.join([1]); '{'.format(); '}'.format(); '{}'.format(); '%s %s' % 1; 'a' % 1; '%d' % s; '%' % ()
n | length; nothing | list; n | items | list; [1, 'a'] | sort; s | trim(1, 2); s | trim(other=1); s | replace('a')
1 | unheard_of; 1 is unheard_of; numbers | map('unheard_of') | list
numbers | select('unheard_of') | list; words.index(1)
range(0, 1, 0); range(1.5); range(100001); namespace() | tojson
{[]: 1}; 1 +; (1; [1; 1); {1}; a.; a b; f(a=1, 2); 'a; '\x4'; ?
"""

BAD_STATEMENTS = [
    "{{ }}",
    "{{ 1",
    "{# a",
    "{% raw %}a",
    "{% if 1 %}",
    "{% if 1 %}{% endfor %}",
    "{% if 1 %}{% else %}{% else %}{% endif %}",
    "{% endif %}",
    "{% unheard_of %}",
    "{% break %}",
    "{% include 'other' %}",
    "{% for i in nothing %}{% endfor %}",
    "{% for a, b in [[1]] %}{% endfor %}",
    "{% set d.a = 1 %}",
    "{% set 1 = 1 %}",
    "{% macro f(a) %}{% endmacro %}{{ f(1, 2) }}",
    "{% macro f(a) %}{% endmacro %}{{ f(b=2) }}",
    "{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}",
]


def test_expressions(build):
    jobs = [("{{ " + line + " }}", VARIABLES) for line in EXPRESSIONS.strip().splitlines()]
    assert assert_same(build, jobs) == len(jobs)


def test_statements(build):
    assert assert_same(build, [(source, VARIABLES) for source in STATEMENTS]) == len(STATEMENTS) - 1  # one raises


def test_errors(build):
    expressions = BAD_EXPRESSIONS.strip().replace("\n", "; ").split("; ")
    sources = ["{{ " + expression + " }}" for expression in expressions] + BAD_STATEMENTS
    assert assert_same(build, [(source, VARIABLES) for source in sources]) == 0


def test_floats_print_as_in_python(build):
    rng = random.Random(1)
    floats = [struct.unpack("d", struct.pack("Q", rng.getrandbits(62)))[0] for _ in range(1000)]
    floats += [round(rng.uniform(-1, 1), rng.randrange(18)) * 10.0 ** rng.randrange(-7, 25) for _ in range(2000)]
    assert assert_same(build, [("{{ x }} {{ x | tojson }}", {"x": x}) for x in floats]) == len(floats)


def test_random_whitespace_control(build):
    rng = random.Random(2)

    def text():
        return "".join(rng.choices([" ", "\t", "\n", "\r\n", "\u00a0", "a"], k=rng.randrange(4)))

    def tag(opening, inside, closing):
        signs = ["", "", "-", "+"]
        return opening + rng.choice(signs) + inside + rng.choice(signs[:3] if closing == "}}" else signs) + closing

    tags = [("{{", " 1 ", "}}"), ("{%", " set a = 1 ", "%}"), ("{#", " a ", "#}")]
    sources = ["".join(text() + tag(*rng.choice(tags)) for _ in range(4)) + text() for _ in range(500)]
    assert assert_same(build, [(source, {}) for source in sources]) == len(sources)


# How to make each type from others: S is a string, I an integer, L a list of strings, B a boolean and V any of them.
GRAMMAR = {
    "S": "(S + S); (S ~ V); S[I:I]; S[I:]; S[::I]; S.strip(); S.lstrip(S); S.rstrip(S); S.replace(S, S); (S * I); "
    "S.replace(S, S, I); S.join(L); (V | string); (V | tojson); (V | tojson(indent=I)); (S | upper); (S | title); "
    "S.title(); (S | indent(I)); (S if B else S); (S or S); (L[I] | default(S)); (S[I] | default(S)); "
    "'{}§{}'.format(V, V); ('§%s' % S); (S | reverse); S.removeprefix(S); (S | e | replace(S, S))",
    "I": "(I + I); (I - I); (I % I); (I // I); (-I); (S | length); (L | length); S.find(S); S.rfind(S); S.count(S)",
    "L": "[S, S]; (L + L); L[I:I]; L[I:I:I]; S.split(); S.split(S); S.split(S, I); S.rsplit(S, I); S.rsplit(none, I); "
    "S.splitlines(); (S | list); (L | sort); (L | unique | list); "
    "(L | map('trim') | list); (L | select('in', S) | list)",
    "B": "(V == V); (S < S); (L <= L); (S in S); (S not in L); (not V); S.startswith(S); S.endswith(S); (V is string)",
    "V": "S; I; L; B; {S: V, S: V}; (V, V); (I / I)",
}
LEAVES = {
    "S": ["s", "odd", "words[3]", "''", "' '", "'l'", "'§'", "' a§\\n'", "bos_token"],
    "I": ["0", "1", "2", "(-1)", "(-3)", "n"],
    "L": ["words", "[]"],
    "B": ["true", "false"],
    "V": ["d", "nothing", "x", "people"],
}


def random_expression(rng, kind, depth):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(LEAVES[kind])
    form = rng.choice(GRAMMAR[kind].split("; "))
    return "".join(random_expression(rng, part, depth - 1) if part in GRAMMAR else part for part in form)


def test_random_expressions(build):
    rng = random.Random(3)
    jobs = [("{{ " + random_expression(rng, rng.choice("SSLV"), 4) + " }}", VARIABLES) for _ in range(1500)]
    assert assert_same(build, jobs) > len(jobs) * 0.7


def test_a_byte_order_mark_changes_nothing(build):
    source = "  {% if n %}\na{% endif %}"
    [result] = render_with_brasa(build, [("\ufeff" + source, VARIABLES)])
    assert result["text"] == render_with_jinja2(source, VARIABLES)["text"]
