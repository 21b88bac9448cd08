"""Runs the few queries that the local cloud can, and works out the columns of some more."""

from dataclasses import dataclass, field, replace
from datetime import datetime

from deployer.local.kusto.commands import opening
from deployer.local.kusto.errors import BadSyntax, KustoError, NotRun, Unresolved
from deployer.local.kusto.expressions import Compiler, assignment
from deployer.local.kusto.extents import live_extents
from deployer.local.kusto.model import Columns, Database, Table
from deployer.local.kusto.operators import OPERATORS, Relation, Stage
from deployer.local.kusto.reader import Reader, split
from deployer.local.kusto.references import check_references
from deployer.local.kusto.scalars import coerce, stamp

_DEEPEST_CALL = 30


@dataclass(frozen=True)
class Scope:
    db: Database
    now: datetime
    with_rows: bool = True
    tables: dict[str, Relation] = field(default_factory=dict)  # stand-ins for stored tables
    lets: dict[str, tuple[str, "Scope"]] = field(default_factory=dict)
    depth: int = 0

    def run(self, query: str) -> Relation:
        """Raises NotRun if not even the columns are known."""
        try:
            return self._statements(query)
        except BadSyntax as error:  # the grammar here is only a small part of Kusto's
            raise NotRun(f"a query that it cannot read ({error})") from error

    def _statements(self, query: str) -> Relation:
        if self.depth > _DEEPEST_CALL:
            raise NotRun(f"functions nested more than {_DEEPEST_CALL} deep")
        scope = replace(self, depth=self.depth + 1)
        *preamble, last = split(query, ";") or [""]
        for statement in preamble:
            reader = Reader(statement)
            if reader.accept("let"):
                name, value = assignment(reader.rest())
                scope = replace(scope, lets=scope.lets | {name: (value, scope)})
            elif not reader.accept("set"):
                raise NotRun(f"the statement '{opening(statement)}'")
        source, *stages = split(last, "|") or [""]
        return scope.pipe(scope._source(source), stages)

    def pipe(self, relation: Relation, stages: list[str]) -> Relation:
        for text in stages:
            reader = Reader(text)
            operator = reader.keyword()
            if operator not in OPERATORS:
                raise NotRun(f"the '{operator}' operator")
            relation = OPERATORS[operator](self._stage(operator, reader.rest(), relation))
        return relation

    def _is_bound(self, name: str) -> bool:
        return name in self.lets or name in self.db.functions

    def _stage(self, operator: str, arguments: str, source: Relation) -> Stage:
        return Stage(operator, arguments, source, Compiler(source.columns, self._is_bound, self.now))

    def _source(self, text: str) -> Relation:
        reader = Reader(text)
        if reader.done:
            raise BadSyntax("expected a query")
        if reader.literal():
            raise NotRun("a scalar expression outside 'print'")
        if reader.accept("print"):
            stage = self._stage("print", reader.rest(), Relation({}, [[]]))
            relation = stage.computed(stage.outputs())
        elif reader.accept("datatable"):
            relation = _datatable(reader)
        elif reader.peek() == "(":
            relation = self._inner(reader)
        else:
            name = _plain_call(reader)
            is_built_in = text.endswith("()") and text.islower() and not self._is_bound(name or "")
            if name is None or (is_built_in and name not in self.db.tables):
                raise NotRun(f"a query that starts with '{opening(text)}'")
            return self._named(name)
        if not reader.done:
            raise NotRun(f"a query that starts with '{opening(text)}'")
        return relation

    def _inner(self, reader: Reader) -> Relation:
        """A query in brackets, or the body of `() { ... }`."""
        inner = reader.group()
        if reader.peek() != "{":
            return self.run(inner)
        if inner.strip():
            raise NotRun("a function with parameters")
        return self.run(reader.body())

    def _named(self, name: str) -> Relation:
        if name in self.lets:
            value, scope = self.lets[name]
            return replace(scope, depth=self.depth).run(value)
        if function := self.db.functions.get(name):
            if function.parameters:
                raise NotRun(f"the function '{name}', which has parameters")
            return replace(self, lets={}).run(function.body)
        if name in self.tables:
            return self.tables[name]
        if table := self.db.tables.get(name):
            return self._stored(table)
        if view := self.db.views.get(name):
            if self.with_rows and view.ready > stamp(self.now):
                raise KustoError(
                    f"Materialized view '{name}' cannot be queried until its backfill completes."
                )
            if view.columns is None:
                raise NotRun(f"the materialized view '{name}'")
            return Relation(view.columns, [], f"the materialized view '{name}'")
        raise Unresolved(name)

    def _stored(self, table: Table) -> Relation:
        if not self.with_rows:
            return Relation(table.columns, [])
        extents = live_extents(self.db, table, self.now)
        not_run = next((extent.not_run for extent in extents if extent.not_run), "")
        if table.is_enabled("row_level_security"):
            not_run = f"the row-level security policy of '{table.name}'"
        return Relation(table.columns, [row for extent in extents for row in extent.rows], not_run)


def _plain_call(reader: Reader) -> str | None:
    """The name in `T`, `F()` or `table('T')`, if that is all there is."""
    try:
        name = reader.name()
        if reader.accept("("):
            name = reader.string() if name in ("table", "materialized_view") else name
            reader.expect(")")
    except BadSyntax:
        return None
    return name if reader.done else None


def _datatable(reader: Reader) -> Relation:
    columns = reader.schema()
    kinds = list(columns.values())
    cells = reader.listed(reader.literal, "[]", loose=True)
    if not kinds or len(cells) % len(kinds) or None in cells:
        raise KustoError("Semantic error: the values of the datatable do not fill its rows.")
    values = [coerce(cell and cell[1], kinds[index % len(kinds)]) for index, cell in enumerate(cells)]
    return Relation(
        columns, [values[start : start + len(kinds)] for start in range(0, len(values), len(kinds))]
    )


def output_columns(db: Database, query: str, now: datetime, parameters: str = "") -> Columns | None:
    """Refuses a query that names what does not exist, and gives its columns if they can be worked out."""
    check_references(db, query, parameters)
    if parameters:
        return None
    try:
        return Scope(db, now, with_rows=False).run(query).columns
    except NotRun:
        return None
