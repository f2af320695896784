from concurrent.futures import ThreadPoolExecutor
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentd.codebase.languages import language_of, parse
from agentd.codebase.outline import CodeDefinition, outline

SIGNS = {"function": "()", "type": "{}", "variable": ""}


def definitions(language, source):
    return outline(language, parse(language, dedent(source).lstrip("\n").encode()))


def names(language, source):
    """The outline in one line: `Parent.function()`, `Type{}`, `variable`."""
    found = definitions(language, source)
    return " ".join(f"{d.parent}{'.' if d.parent else ''}{d.name}{SIGNS[d.kind]}" for d in found)


SAMPLES = {
    "python": (
        """
        LIMIT, (low, *rest) = first = 3, (1, 2)
        os.environ["A"] = table.cell = 1
        type Pair[T] = tuple[T, T]
        try:
            def fast(): ...
        except ImportError:
            if WINDOWS:
                fast = None
        class Cart:
            size: int
            async def total(self):
                local = self.cached = 1
                for item in self:
                    def price(): ...
                class Row:
                    width = 1
        """,
        "LIMIT low rest first Pair{} fast() fast Cart{} Cart.size Cart.total() total.price() total.Row{} Row.width",
    ),
    "javascript": (
        """
        const fs = require("fs"), { join } = require("path"), LIMIT = 3, { a, b: c, d = e } = options;
        export const add = async (x) => { const local = 1; function inner() {} };
        var Shape = class Named { static sides = 0; #draw = () => {}; get area() {} };
        const api = { get() {}, "put": function () {}, port: 80 };
        function* ids() {}
        for (let i = 0; i < 3; i++) {}
        """,
        "LIMIT a c d add() add.inner() Shape{} Shape.sides Shape.#draw() Shape.area() api api.get() api.put() ids()",
    ),
    "typescript": (
        """
        export interface Store<T> { size: number; get(id: { raw: string }): T }
        type Point = { x: number };
        enum Colour { Red, Green = 2 }
        export namespace Geo { export const ORIGIN = 0; export function far(): void {} }
        declare function greet(name: string): void;
        abstract class Base { private id = 1; constructor() {} abstract run(): void }
        const check = ((x) => x) as Check;
        """,
        "Store{} Store.size Store.get() Point{} Point.x Colour{} Colour.Red Colour.Green Geo{} Geo.ORIGIN Geo.far() "
        "greet() Base{} Base.id Base.constructor() Base.run() check()",
    ),
    "tsx": (
        "export const App = () => { const onClick = () => {}; return <a onClick={onClick} />; };",
        "App() App.onClick()",
    ),
    "go": (
        """
        package cart
        const ( A, B = 1, 2 )
        var (
            cache map[string]int
        )
        type Stack[T any] struct { items, spare []T }
        type Sizer interface { Size() int }
        type ID = string
        func (s *Stack[T]) Push(item T) { var local int; grow := func() {} }
        func (Plain) Name() {}
        func New() {}
        """,
        "A B cache Stack{} Stack.items Stack.spare Sizer{} Sizer.Size() ID{} Stack.Push() Push.grow() "
        "Plain.Name() New()",
    ),
    "rust": (
        """
        const MAX: u8 = 1;
        struct Stack<T> { items: Vec<T> }
        enum Shape { Dot }
        trait Size { type Unit; fn size(&self); }
        impl<T> fmt::Debug for &mut inner::Stack<T> { fn fmt() { const LOCAL: u8 = 1; fn pad() {} } }
        macro_rules! square { () => {} }
        mod tests { fn works() {} }
        """,
        "MAX Stack{} Stack.items Shape{} Shape.Dot Size{} Size.Unit{} Size.size() Stack{} Stack.fmt() fmt.pad() "
        "square() tests{} tests.works()",
    ),
    "java": (
        """
        class Cart {
            int size, limit = 2;
            Cart() { int local; }
            Runnable task() { return new Runnable() { public void run() {} }; }
            enum State { OPEN; void close() {} }
            interface Priced { int ZERO = 0; int price(); }
            record Row(int id) { Row {} }
        }
        """,
        "Cart{} Cart.size Cart.limit Cart.Cart() Cart.task() task.run() Cart.State{} State.OPEN State.close() "
        "Cart.Priced{} Priced.ZERO Priced.price() Cart.Row{} Row.Row()",
    ),
    "c": (
        """
        #ifndef GUARD
        #define GUARD
        #define LIMIT 3
        #define MAX(a, b) a
        typedef struct { int x, *y; } Point;
        typedef struct node { struct node *next; } Node;
        typedef int (*Compare)(int);
        enum { RED };
        static int (*hook)(void), table[3] = {0};
        int declared(void);
        #else
        static char **split(char *text) { int local; }
        #endif
        """,
        "LIMIT MAX() Point{} Point.x Point.y Node{} node{} node.next Compare{} RED hook table declared() split()",
    ),
    "cpp": (
        """
        namespace shop {
        template <class T> class Cart { int size; Cart(); ~Cart() {} operator bool() const; T &top(); };
        template <class T> T &shop::Cart<T>::top() { int local; Lock guard(mutex); }
        bool Row::operator==(Row other) {}
        int Row::count = 0;
        using Id = int;
        EXPORT Row *find(Id);
        extern "C" { void start() {} }
        }
        """,
        "Cart{} Cart.size Cart.Cart() Cart.~Cart() Cart.operator() Cart.top() Cart.top() Row.operator==() "
        "Row.count Id{} find() start()",
    ),
    "ruby": (
        """
        module Shop
          LIMIT = 3
          class Admin::Cart < Base
            attr_reader :size
            def self.build; local = 1; end
            class << self
              def empty?; end
            end
            private def total=(value); end
          end
        end
        describe "cart" do
          def fill; end
        end
        """,
        "Shop{} Shop.LIMIT Admin.Cart{} Cart.size Cart.build() Cart.empty?() Cart.total=() fill()",
    ),
    "php": (
        """
        <?php
        namespace Shop;
        const LIMIT = 3;
        if (!function_exists('total')) { function total() { $local = 1; } }
        class Cart { const A = 1; private int $size = 0, $limit; function __construct() {} }
        enum State { case Open; }
        """,
        "LIMIT total() Cart{} Cart.A Cart.size Cart.limit Cart.__construct() State{} State.Open",
    ),
    "csharp": (
        """
        namespace Shop {
            class Cart {
                int size, limit = 2;
                public int Count { get; }
        #if DEBUG
                Cart() { int local; int Twice() => 2; }
        #endif
                public static Cart operator +(Cart a, Cart b) => a;
                enum State { Open }
            }
        }
        """,
        "Cart{} Cart.size Cart.limit Cart.Count Cart.Cart() Cart.Twice() Cart.operator() Cart.State{} State.Open",
    ),
}


@pytest.mark.parametrize("language", SAMPLES)
def test_lists_definitions_in_order_and_no_locals(language):
    source, expected = SAMPLES[language]
    assert names(language, source) == expected


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("exports.read = function read() {}; module.exports.LIMIT = 3", "read() LIMIT"),
        ("module.exports = function create() {}", "create()"),
        ("module.exports = { open() {}, close: () => {} }", "open() close()"),
        ("View.prototype.render = function () { this.done = () => {} }", "View.render() render.done()"),
        ("View.prototype = { render: function () {} }", "View{} View.render()"),
        ("res.set = res.header = function header() {}", "res.set() res.header()"),
        ("(function () { var local = 1; function hidden() {} })()", "hidden()"),
        ("!function () { function hidden() {} }()", "hidden()"),
        ("describe('a', () => { it('b', function () { let n; const make = () => {} }) })", "make()"),
        ("app.use(function logger() {}).listen(80)", "logger()"),
        ("export default class Page { render() {} }", "Page{} Page.render()"),
        ("settings.port = 80; count = 1; handlers[name] = function () {}", ""),
    ],
)
def test_javascript_forms(source, expected):
    assert names("javascript", source) == expected


@pytest.mark.parametrize(
    ("language", "source", "lines"),
    [
        ("python", "x\n@cache\n# why\n@trace\ndef f():\n    pass\n\n", (5, 2, 6)),
        ("javascript", "x;\nexport default\nclass f {\n}\n", (3, 2, 4)),
        ("typescript", "x;\n@Component()\nexport class f {\n}\n", (3, 2, 4)),
        ("typescript", "class A {\n@Get()\nf() {\n}\n}\n", (3, 2, 4)),
        ("rust", "use a;\n#[test]\n/// why\nfn f() {\n}\n", (4, 2, 5)),
        ("rust", "#[cfg(a)]\nuse a;\nfn f() {}\n", (3, 3, 3)),
        ("java", "class A {\n@Override\nvoid f() {\n}\n}\n", (3, 2, 4)),
        ("c", "int x;\n#define f(a) \\\n  a\nint y;\n", (2, 2, 3)),
        ("cpp", "int x;\ntemplate <class T>\nT\nf() {\n}\n", (4, 2, 5)),
        ("csharp", "class A {\n[Fact]\nvoid f() {\n}\n}\n", (3, 2, 4)),
        ("php", "<?php\n#[Pure]\nfunction f() {\n}\n", (3, 2, 4)),
        ("go", "package a\nconst (\ne = 1\nf = 2\n)\n", (4, 4, 4)),
    ],
)
def test_extent_takes_in_what_decorates_a_definition(language, source, lines):
    assert [(d.line, d.start, d.end) for d in definitions(language, source) if d.name == "f"] == [lines]


def test_only_newlines_count_as_line_ends():
    source = 'x("\u2028\x0c\x85\r")\r\ndef größe(): ...\r\n'
    assert definitions("python", source) == (CodeDefinition("größe", "function", 2, 2, 2, ""),)


@pytest.mark.parametrize(
    ("language", "source"),
    [
        ("python", "def before(): ...\ndef broken():\n    x = = 1\ndef after(): ...\n"),
        ("javascript", "function before() {}\nfunction broken() { if (x { }\nfunction after() {}\n"),
        ("go", "package a\nfunc before() {}\nfunc broken() { x := }\nfunc after() {}\n"),
        ("rust", "fn before() {}\nfn broken() { let = ; }\nfn after() {}\n"),
        ("c", "void before() {}\nvoid broken() { if (x) {\nvoid after() {}\n"),
    ],
)
def test_a_syntax_error_does_not_hide_its_neighbours(language, source):
    assert {"before", "after"} <= {d.name for d in definitions(language, source)}


def test_deep_nesting_does_not_overflow_the_stack():
    assert len(definitions("javascript", "function f() {" * 5000 + "}" * 5000)) == 5000


@settings(deadline=None, max_examples=300)
@given(st.sampled_from(list(SAMPLES)), st.integers(0, 500), st.integers(0, 40), st.binary(max_size=4))
def test_damaged_source_still_gives_sound_extents(language, at, length, junk):
    source = dedent(SAMPLES[language][0]).encode()
    data = source[:at] + junk + source[at + length :]
    for found in outline(language, parse(language, data)):
        assert found.name
        assert 1 <= found.start <= found.line <= found.end <= data.count(b"\n") + 1


def test_threads_parse_at_the_same_time():
    languages = list(SAMPLES) * 10
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda language: names(language, SAMPLES[language][0]), languages))
    assert found == [SAMPLES[language][1] for language in languages]


@pytest.mark.parametrize(
    ("path", "language"),
    [
        ("src/cart.py", "python"),
        ("types/index.d.ts", "typescript"),
        ("App.tsx", "tsx"),
        ("Program.CS", "csharp"),
        ("include/cart.h", "cpp"),
        ("README.md", None),
        ("chart.js/LICENSE", None),
        ("go", None),
    ],
)
def test_language_follows_the_extension(path, language):
    assert language_of(path) == language
