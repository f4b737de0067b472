"""Random statements. Every loop terminates, and no result depends on the order of the work items."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from tools.random_programs.expressions import ExpressionGenerator, ScopedVariable
from tools.random_programs.tree import (
    INT,
    UCHAR,
    TextNode,
    ValueType,
    apply_lanewise,
    convert_value,
    make_block,
    make_node,
    make_statement,
)

# Headers of `for` loops, in which `@` is the induction variable.
_LOOP_HEADERS = {
    "fixed": ["0; @ < 3; @++", "-1; @ <= 1; @++", "-2; @ <= 2; @ += 2", "4; @ > 0; @--", "0; @ < 19; @++"],
    "global": [
        "-g0; @ <= g0; @++",
        "0; @ < g1; @++",
        "g0; @ < g1; @++",
        "g1; @ >= 0; @ -= 2",
        "0; @ != (g0 & 7); @++",
    ],
    "window": [
        "x - 1; @ <= (int)x + 1; @++",
        "x - g0; @ <= (int)x + g0; @++",
        "x; @ < width && @ < (int)x + 4; @++",
        "(int)x < g1 ? 0 : x - g1; @ < (int)x; @++",
    ],
}


@dataclass
class StatementGenerator(ExpressionGenerator):
    result: ValueType | None = None  # of the current function
    budget: int = 0  # statements remaining
    loop_depth: int = 0
    name_count: int = 0
    members: list[ScopedVariable] = field(default_factory=list)  # of `struct Record`
    bins: ScopedVariable | None = None
    atomics: tuple[str, ...] = ()  # which commute with each other
    canvas: ValueType | None = None  # element of an allocation that each work item writes at `canvas_index`
    canvas_index: str = ""
    in_kernel: bool = False

    def create_name(self, stem: str) -> str:
        self.name_count += 1
        return f"{stem}{self.name_count}"

    @contextlib.contextmanager
    def open_scope(self, *variables: ScopedVariable) -> Iterator[None]:
        size = len(self.scope)
        self.scope += variables
        yield
        del self.scope[size:]

    def generate_statements(self, count: int) -> list[TextNode]:
        """Generate up to `count` statements, then uses of what they declare, which stays in scope."""
        start, statements = len(self.scope), []
        while not statements or (len(statements) < count and self.budget > 0):
            self.budget -= 1
            can_nest = self.budget > 0
            forms = {
                self._generate_assignment: 4,
                self._generate_declaration: 1.5 * can_nest,
                self._generate_exit: 2.5 if self.loop_depth else 0.5,
            }
            forms |= {
                self._generate_if: 2.5 * can_nest,
                self._generate_switch: 0.4 * can_nest,
                self._generate_goto: 0.2 * can_nest,
            }
            forms |= {
                self._generate_loop: can_nest * (3, 1.5, 0)[self.loop_depth],
                self._generate_stencil: 1.2 * (self.loop_depth < 2),
            }
            forms |= {
                self._generate_array: 0.8 * can_nest,
                self._generate_record: 0.4 * can_nest,
                self._generate_pointer: 0.5,
                self._generate_swap: 0.3,
            }
            if self.in_kernel:
                forms |= {
                    self._generate_atomic: 3 * bool(self.bins),
                    self._generate_scatter: 3 * bool(self.canvas),
                }
            statements.append(self.choose_weighted(forms)())
        declared = self.scope[start:]
        for variable in self.random.sample(declared, min(len(declared), 2)):
            value = (
                self.generate_element(variable, 0)
                if variable.length
                else make_node(variable.type, variable.name)
            )
            statements.append(self._accumulate_value(value, self.scope[:start]))
        return statements

    def _generate_block(self, *variables: ScopedVariable) -> TextNode:
        with self.open_scope(*variables):
            return make_block(*self.generate_statements(self.choose_one(1, 2, 2, 3)))

    def _accumulate_value(self, value: TextNode, candidates: list[ScopedVariable]) -> TextNode:
        target = self.choose_one(
            *(variable for variable in candidates if variable.writable and not variable.length)
        )
        operator = "=" if target.type.is_float and self.relaxed else "+="
        return make_statement(f"{target.name} {operator} $0;", convert_value(value, target.type))

    def _generate_assignment(self) -> TextNode:
        variable = self.choose_one(*(variable for variable in self.scope if variable.writable))
        lvalue = (
            self.generate_element(variable, 1) if variable.length else make_node(variable.type, variable.name)
        )
        type, text, c, children = lvalue.type, lvalue.text, lvalue.in_c or lvalue.text, lvalue.children
        if type.lanes > 1 and self.draw_bool(0.8 if text == "(*out)" else 0.4):
            lanes = "".join(self.random.sample("xyzw"[: type.lanes], self.random.randint(1, type.lanes)))
            type, text, c = ValueType(type.scalar, len(lanes)), f"{text}.{lanes}", f"{c}.{lanes}"
        operators = ["=", "+=", "+=", "-=", "^=", "|=", "*="]
        if type.is_float:
            operators = ["="] if self.relaxed else ["=", "+=", "+=", "-=", "*="]
        elif type.lanes == 1 and self.draw_bool(0.1):
            step = self.choose_one("++;", "--;", " >>= 1;")
            return make_statement(text + step, *children, c=c + step)
        rest = f" {self.choose_one(*operators)} ${len(children)};"
        return make_statement(
            text + rest, *children, self.generate_value(type, self.choose_one(1, 2, 2, 3)), c=c + rest
        )

    def _generate_declaration(self) -> TextNode:
        type, name = self.choose_type(), self.create_name("v")
        statement = make_statement(f"{type} {name} = $0;", self.generate_value(type, 2))
        if self.draw_bool(0.1):
            statement = make_statement(f"{type} {name};", c=f"{type} {name} = 0;")
        self.scope.append(ScopedVariable(name, type))
        return statement

    def _generate_array(self) -> TextNode:
        type, name, length = self.choose_type(), self.create_name("a"), self.choose_one(2, 3, 4, 5, 8, 9, 16)
        head = f"{type} {name}[{length}]"
        if self.draw_bool(0.3):
            statement = make_statement(f"{head};", c=f"{head} = {{0}};")
        elif self.draw_bool(0.3):
            statement = make_statement(
                f"{head} = {{$0, $1}};", self.generate_value(type, 1), self.generate_value(type, 1)
            )
        else:
            with self.open_scope(ScopedVariable("k", INT, writable=False, is_counter=True)):
                statement = make_statement(
                    f"{head};\nfor (int k = 0; k < {length}; k++) {name}[k] = $0;",
                    self.generate_value(type, 2),
                )
        self.scope.append(ScopedVariable(name, type, length))
        return statement

    def _generate_record(self) -> TextNode:
        name, first = self.create_name("s"), self.members[0]
        text = f"Record {name} = {{$0}}, {name}b = {{$1}};\nif ($2) {name} = changed({name}b, x);"
        statement = make_statement(
            text,
            self.generate_value(first.type, 1),
            self.generate_value(first.type, 1),
            self.generate_condition(0),
        )
        self.scope += [variable._replace(name=f"{name}.{variable.name}") for variable in self.members]
        return statement

    def _generate_pointer(self) -> TextNode:
        first = self.choose_one(*(variable for variable in self.scope if variable.writable))
        second = self.choose_one(
            *(variable for variable in self.scope if variable.writable and variable.type == first.type)
        )
        a, b = (f"{v.name} + (uint)x % {v.length}" if v.length else f"&{v.name}" for v in (first, second))
        name, type = self.create_name("p"), first.type
        text = f"{{\n{type} *{name} = $0 ? {a} : {b};\n*{name} = $1;\n}}"
        return make_statement(text, self.generate_condition(0), self.generate_value(type, 1))

    def _generate_swap(self) -> TextNode:
        """Swap two variables, which in a loop exercises the parallel copies of SSA destruction."""
        non_arrays = [variable for variable in self.scope if variable.writable and not variable.length]
        a, b = self.choose_one(*non_arrays), self.choose_one(*non_arrays)
        values = (
            convert_value(make_node(b.type, b.name), a.type),
            convert_value(make_node(a.type, "held"), b.type),
        )
        return make_statement(f"{{\n{a.type} held = {a.name};\n{a.name} = $0;\n{b.name} = $1;\n}}", *values)

    def _generate_if(self) -> TextNode:
        if self.draw_bool(0.5):
            return make_statement("if ($0) {\n$1\n}", self.generate_condition(1), self._generate_block())
        return make_statement(
            "if ($0) {\n$1\n} else {\n$2\n}",
            self.generate_condition(1),
            self._generate_block(),
            self._generate_block(),
        )

    def _generate_switch(self) -> TextNode:
        labels = self.random.sample(["case 0", "case 1", "case 2: case 5", "default"], 3)
        arms = (
            f"{label}: {{\n${index}\n}}{self.choose_one('', ' break;', ' break;')}\n"
            for index, label in enumerate(labels, 1)
        )
        blocks = [self._generate_block() for _ in labels]
        return make_statement(
            f"switch ($0 & {self.choose_one(3, 7)}) {{\n{''.join(arms)}}}",
            self.generate_value(INT, 1),
            *blocks,
        )

    def _generate_goto(self) -> TextNode:
        label = self.create_name("skip")
        text = f"for (int k = 0; k < 3; k++) {{\nif (k == ($0 & 3)) goto {label};\n$1\n}}\n$2\n{label}:;"
        return make_statement(
            text, self.generate_value(INT, 1), self._generate_assignment(), self._generate_assignment()
        )

    def _generate_exit(self) -> TextNode:
        if self.loop_depth and self.draw_bool(0.8):
            return make_statement(
                f"if ($0) {self.choose_one('break', 'continue')};", self.generate_condition(1)
            )
        if self.result:
            return make_statement(
                "if ($0) return $1;", self.generate_condition(1), self.generate_value(self.result, 1)
            )
        return make_statement("if ($0) return;", self.generate_condition(1))

    def _generate_loop_header(self, i: str) -> tuple[str, tuple[TextNode, ...]]:
        """Return the text of a loop around `$0`, and the expressions for its bounds."""
        form = self.choose_weighted({"fixed": 3, "global": 3, "window": 1.2, "varying": 3})
        if form == "varying":
            limit = f"($1 & {self.choose_one(3, 7, 15)})"
            return self.choose_one(
                f"for (int {i} = 0, {i}n = {limit}; {i} < {i}n; {i}++) {{\n$0\n}}",
                f"for (int {i} = {limit}; {i} > 0; {i} -= {self.choose_one(1, 2)}) {{\n$0\n}}",
                f"{{\nint {i} = 0;\nwhile ({i}++ < {limit}) {{\n$0\n}}\n}}",
                f"{{\nint {i} = {limit};\ndo {{\n$0\n}} while (({i} >>= 1) != 0);\n}}",
            ), (self.generate_value(INT, 1),)
        return f"for (int {i} = {self.choose_one(*_LOOP_HEADERS[form]).replace('@', i)}) {{\n$0\n}}", ()

    def _generate_loop(self) -> TextNode:
        counter = ScopedVariable(self.create_name("i"), INT, writable=False, is_counter=True)
        text, limits = self._generate_loop_header(counter.name)
        self.loop_depth += 1
        body = self._generate_block(counter)
        self.loop_depth -= 1
        return make_statement(text, body, *limits)

    def _generate_stencil(self) -> TextNode:
        """Generate a sum, minimum or maximum over neighbors: a candidate for loop partitioning."""
        counters = [
            ScopedVariable(self.create_name("i"), INT, 0, False, True)
            for _ in range(self.choose_one(1, 2 - self.loop_depth))
        ]
        headers = [self._generate_loop_header(counter.name) for counter in counters]
        target = self.choose_one(
            *(variable for variable in self.scope if variable.writable and not variable.length)
        )
        type = target.type
        with self.open_scope(*counters):
            value = self.generate_neighbor(self.draw_bool(0.2))
            if type.scalar != "double" and self.draw_bool(0.25):
                name, operands = (
                    self.choose_one("min", "max"),
                    (make_node(type, target.name), convert_value(value, type)),
                )
                statement = make_statement(
                    f"{target.name} = $0;", apply_lanewise(type, f"{name}($0, $1)", name.upper(), *operands)
                )
            else:
                if not (self.relaxed and type.is_float) and self.draw_bool(0.5):
                    weight = convert_value(self.generate_element(self.choose_one(*self.tables), 0), type)
                    value = make_node(type, f"({type})($0 * $1)", convert_value(value, type), weight)
                statement = self._accumulate_value(value, [target])
        for text, limits in headers:
            statement = make_statement(text, make_block(statement), *limits)
        return statement

    def _generate_atomic(self) -> TextNode:
        name, lvalue = self.choose_one(*self.atomics), self.generate_element(self.bins, 1)
        if self.draw_bool(0.2):
            lvalue = make_node(lvalue.type, "bins[1]")
        operands = (
            []
            if name in ("Inc", "Dec")
            else [convert_value(self.generate_value(self.choose_one(UCHAR, INT), 1), lvalue.type)]
        )
        rest = f", ${len(lvalue.children)}" * len(operands)
        text, c = (
            f"rsAtomic{name}(&{template}{rest});" for template in (lvalue.text, lvalue.in_c or lvalue.text)
        )
        return make_statement(text, *lvalue.children, *operands, c=c)

    def _generate_scatter(self) -> TextNode:
        type, index = self.canvas, self.canvas_index
        guard = "" if self.draw_bool(self.unguarded_rate) else f"if ((uint)({index}) < width) "
        text, c = f"rsSetElementAt_{type}(canvas, $0, {index}, y);", f"SET({type}, canvas, $0, {index}, y);"
        return make_statement(guard + text, self.generate_value(type, 1), c=guard + c)
