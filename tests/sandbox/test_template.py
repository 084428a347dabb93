import asyncio
import tracemalloc

import pytest
from hypothesis import assume, given, note, settings
from hypothesis import strategies as st
from jinja2.sandbox import SandboxedEnvironment

from chatloom.errors import NodeError
from chatloom.sandbox import CodeSettings, Sandbox, Template

SETTINGS = CodeSettings(timeout=300)
LIMIT = SETTINGS.template_characters
VALUES = {
    "s": " Tea <茶>, {{ n }} ",
    "n": 3,
    "f": 2.5,
    "none_": None,
    "words": ["b", "a", ""],
    "d": {"a": 1, "items": "x", "b": {"a": [True]}},
    "rows": [{"a": "x", "b": 2}, {"a": "y"}],
}

ATOMS = [*VALUES, "absent", "x", "loop.index", "loop.last", "0", "-1", "2", "'a'", "''", "none"]
UNARY = """
    _.a _.b _['a'] _[0] _[1:] _[::-1] _.items() _.keys() _.values() _.split(',') _.strip()
    _.get('a') _.upper()
    _|length _|first _|last _|trim _|upper _|int _|float _|string _|tojson _|tojson(indent=2)
    _|capitalize    _|join(',') _|join(attribute='a') _|default('d',true) _|replace('a','bb') -_ [_,1]
"""
FORMS = [*UNARY.split(), "not _", "_ is defined", "_ is none", "_ is string", "_ is mapping", "'y' if _"]
OPERATORS = [
    "+",
    "-",
    "*",
    "/",
    "//",
    "%",
    "~",
    "==",
    "!=",
    "<",
    ">=",
    "in",
    "not in",
    "and",
    "or",
    "if n else",
]


def some_expression(random, depth):
    if not depth or random.random() < 0.3:
        return random.choice(ATOMS)
    if random.random() < 0.7:
        return random.choice(FORMS).replace("_", f"({some_expression(random, depth - 1)})")
    left, right = some_expression(random, depth - 1), some_expression(random, depth - 1)
    return f"({left}) {random.choice(OPERATORS)} ({right})"


def some_template(random, depth):
    if not depth:
        return random.choice(
            ["a", " \n", "{{ x }}", "{# c #}", *["{{ " + some_expression(random, 2) + " }}"] * 4]
        )
    test, first, second = (
        some_expression(random, 1),
        some_template(random, depth - 1),
        some_template(random, 0),
    )
    items = random.choice(["words", "rows", "d", "absent", "x", test])
    return random.choice(
        [
            first + second,
            f"{{% if ({test}) %}}{first}{{% elif x -%}} {second}{{% else %}}e{{% endif %}}",
            f"{{% for x in ({items}) %}}{first}{{%- else %}}{second}{{% endfor %}}",
            f"{{% for n, x in d.items() %}}{first}{{% endfor %}}{{{{ n }}}}",
        ]
    )


@pytest.fixture
def render(sandbox):
    return lambda source, values=VALUES, **limits: sandbox.render(
        Template(source), values, CodeSettings(**{"timeout": 300} | limits)
    )


@pytest.fixture(scope="module")
def in_worker():
    """Renders in a worker, by way of a statement that only a worker takes. None stands for a failure."""
    sandbox, settings = Sandbox(), CodeSettings(allow_unisolated=True, timeout=300)

    def in_worker(source):
        template = Template("{% set unused = 0 %}" + source)
        assert template.render_inline(VALUES, LIMIT) is None
        try:
            return runner.run(sandbox.render(template, VALUES, settings))
        except NodeError:
            return None

    with asyncio.Runner() as runner:
        yield in_worker
        runner.run(sandbox.close())


@settings(max_examples=300)
@given(random=st.randoms(use_true_random=True))
def test_both_paths_give_the_same(in_worker, random):
    source = some_template(random, random.randrange(4))
    note(source)
    try:
        here = Template(source).render_inline(VALUES, LIMIT)
        assume(here is not None)
    except NodeError:
        here = None
    assert here == in_worker(source)


@pytest.mark.parametrize(
    "source",
    [
        "<{{ absent }}|{{ none_ }}|{{ s }}|{{ d }}|{{ 12 // n }}>\r\n\n",
        "{% for r in rows -%}\n [{{ loop.index }}] {{ r.a }}{{ ', ' if not loop.last }}{% endfor %}",
        "{{ words | join('\\n') }} {{ rows | tojson(indent=2) }} {{ absent | default('no') }} {{ s[:3] }}",
        "{% for k, v in d.items() %}{{ k }}={{ v }}{% endfor %}{{ s.split(',')[0] | replace('T', 't') }}",
    ],
)
def test_everyday_templates_need_no_worker(source):
    assert Template(source).render_inline(VALUES, LIMIT) == SandboxedEnvironment().from_string(source).render(
        VALUES
    )


async def test_the_rest_of_jinja_renders_in_a_worker(render):
    source = (
        "{% set seen = [] %}{% macro cell(x) %}<{{ x | title }}>{% endmacro %}"
        "{% for r in rows | sort(attribute='a', reverse=true) %}{{ cell(r.a) }}{% set _ = seen.append(1) %}"
        "{% endfor %}{{ '%.2f' | format(f) }} {{ seen | sum }} {{ '7'.zfill(3) }} {{ d.b | pprint }}"
    )
    assert await render(source) == "<Y><X>2.50 2 007 {'a': [True]}"


@pytest.mark.parametrize(
    "source",
    [
        "{{ 9**(9**9) }}",
        "{{ 'a' * 10000000000 }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ 'a' | center(10000000000) }}",
        "{{ big | tojson(indent=1000000000) }}",
        "{{ big | join(text) }}",
        "{{ big | join(big) }}",
        "{{ text | join(attribute='a') }}",
        "{{ text | replace('a', text) }}",
        "{{ text.replace('', text) }}",
        "{{ 'aaaa'" + " | replace('a', 'aaaa')" * 20 + " }}",
        "{{ 'a'" + " | tojson" * 40 + " }}",
        "{% for a in big %}{% for b in big %}{% for c in big %}{% endfor %}{% endfor %}{% endfor %}",
        "{% for a in big %}{% if text ~ text == a %}{% endif %}{% endfor %}",
        "{% for a in [[big, big]] %}{% for b in [[a, a, a, a]] %}{{ [b, b, b] }}{% endfor %}{% endfor %}",
    ],
)
def test_costly_work_is_never_done_in_this_process(source):
    values = {"big": list(range(5000)), "text": "a" * 100_000}
    tracemalloc.start()
    try:
        template = Template(source)
        assert template.names <= values.keys()
        assert template.render_inline(values, LIMIT) is None
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


async def test_a_worker_finishes_what_outgrew_this_process(render):
    assert await render("{% for n in big %}{{ n }}{% endfor %}", {"big": [7] * 50_000}) == "7" * 50_000


async def test_a_worker_holds_the_limits(render):
    with pytest.raises(NodeError, match=r"template ran for more than 0\.2 s"):
        await render("{{ 9**(9**9) }}", timeout=0.2)
    with pytest.raises(NodeError, match="template needed more than 512 MB"):
        await render("{{ s * 10000000000 }}")
    with pytest.raises(NodeError, match="SecurityError"):
        await render("{{ s.__class__.__mro__ }}")


@pytest.mark.parametrize("source", ["{{ s }}", "{{ s | title }}"])
async def test_the_result_is_capped_in_characters(render, source):
    assert await render(source, {"s": "😀" * LIMIT}) == "😀" * LIMIT
    with pytest.raises(NodeError, match=r"over 400,000 characters.*`template_characters`"):
        await render(source, {"s": "😀" * (LIMIT + 1)})
    assert len(await render(source, {"s": "1" * (LIMIT + 1)}, template_characters=LIMIT + 1)) == LIMIT + 1


@pytest.mark.parametrize("line", ["{{ absent.a }}", "{{ absent.a | title }}"])
async def test_an_error_gives_its_line(render, line):
    with pytest.raises(NodeError) as error:
        await render(f"{{% for r in rows %}}\n{{{{ r }}}}\n{line}\n{{% endfor %}}")
    assert str(error.value) == f"Line 3: UndefinedError: 'absent' is undefined\n    {line}"


async def test_bad_syntax_gives_its_line(render):
    with pytest.raises(NodeError, match=r"Line 2: .*\n    \{\{ a b \}\}"):
        Template("fine\n{{ a b }}")
    with pytest.raises(NodeError, match="nested too deeply"):
        Template("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}")
    with pytest.raises(NodeError, match="Line 2: No filter named 'shout'"):
        await render("\n{{ s | shout }}")


@pytest.mark.parametrize(
    ("source", "names"),
    [
        ("{{ a.b }} {{ c[d] | default(e) }}", "a c d e"),
        ("{% for a in b if a > c %}{{ a }}{{ loop.index }}{% endfor %}", "b c"),
        ("{% for a in a %}{% endfor %}{% for b in range(c) %}{% endfor %}{{ b }}", "a b c"),
        ("{% set a = b %}{{ a }}{% set c = c %}{% if a %}{% set d = 1 %}{% endif %}{{ d }}", "b c d"),
        ("{% macro m(a) %}{{ a }}{{ b }}{% endmacro %}{{ m(1) }}{% with c = d %}{{ c }}{% endwith %}", "b d"),
        ("{{ dict }}", "dict"),
    ],
)
def test_names_are_the_variables_read_from_outside(source, names):
    assert Template(source).names == set(names.split())


def test_text_only():
    assert all(
        Template(source).is_text_only for source in ["", "a {# b #} c", "{% raw %}{{ a }}{% endraw %}"]
    )
    assert not any(Template(source).is_text_only for source in ["{{ a }}", "{% if a %}b{% endif %}"])
