"""The control flow of a multi-statement query."""

import re

from certification_pipeline_tests.fakes import googlesql
from certification_pipeline_tests.fakes.bigquery.errors import ApiError


class Interpreter:
    """`run_statement(sql, kind)` makes a child job, and returns its columns and rows."""

    def __init__(self, session, run_statement):
        self._session = session
        self._run_statement = run_statement
        self._handling = []
        self._may_declare = True

    def run(self, statements):
        for statement in statements:
            if statement.kind == "variable_declaration" and not self._may_declare:
                raise ApiError(
                    "invalidQuery",
                    "Variable declarations are allowed only at the start of a block or script",
                )
            self._may_declare = statement.kind in ("variable_declaration", "begin_end_block")
            getattr(self, f"_{statement.kind}", self._plain)(statement)

    def _plain(self, statement):
        self._run_statement(statement.text, "STATEMENT")

    def _create_function(self, statement):
        self._session.declare_function(statement.text)

    def _variable_declaration(self, statement):
        node = statement.node
        given = node.HasField("default_value")
        value = statement.text_of(node.default_value) if given else "NULL"
        if node.HasField("type"):
            value = f"CAST({value} AS {statement.text_of(node.type)})"
        for name in node.variable_list.identifier_list:
            if name.id_string.lower() in self._session.variables:
                raise ApiError("invalidQuery", f"Variable '{name.id_string}' redeclaration")
            self._session.variables[name.id_string.lower()] = (
                self._evaluate(value)
                if given
                else (googlesql.type_named(statement.text_of(node.type)), None)
            )

    def _single_assignment(self, statement):
        name = statement.node.variable.id_string.lower()
        value = statement.text_of(statement.node.expression)
        self._session.variables[name] = self._evaluate(f"CAST({value} AS {self._kind(name)})")

    def _assignment_from_struct(self, statement):
        node = statement.node
        names = [name.id_string.lower() for name in node.variables.identifier_list]
        values = statement.text_of(node.struct_expression)[1:-1]
        columns, [row] = self._run_statement(f"SELECT {values}", "EXPRESSION")
        for name, (_, kind), value in zip(names, columns, row, strict=True):
            if kind.lower() != self._kind(name).lower():
                raise ApiError("invalidQuery", f"Cannot coerce {kind} to {self._kind(name)}")
            self._session.variables[name] = self._kind(name), value

    def _kind(self, name):
        if name not in self._session.variables:
            raise ApiError("invalidQuery", f"Undeclared variable: {name}")
        return self._session.variables[name][0]

    def _if(self, statement):
        node = statement.node
        assert not node.HasField("elseif_clauses"), "ELSEIF is not modelled"
        _, holds = self._evaluate(statement.text_of(node.condition))
        self.run(statement.statements_in(node.then_list if holds else node.else_list))
        if not holds:
            self._judge(statement.statements_in(node.then_list))

    def _judge(self, skipped):
        """Stricter than BigQuery: a query must be valid even if this run does not reach it."""
        for statement in skipped:
            if statement.kind == "begin_end_block":
                self._judge(statement.statements_in(statement.node.statement_list_node))
            elif statement.kind == "query" and self._has_tables_of(statement):
                try:
                    self._session.prepare(statement.text)
                except ApiError as error:
                    raise AssertionError(f"{error.message} in {statement.text}") from error

    def _has_tables_of(self, statement):
        """A table whose build was skipped cannot be read."""
        read = re.findall(r"(?i)(?:from|join)\s+(certify__\w+)", statement.text)
        return set(read) <= self._session.temp_tables.keys()

    def _begin_end_block(self, statement):
        outer = set(self._session.variables)
        try:
            self.run(statement.statements_in(statement.node.statement_list_node))
        except ApiError as error:
            handlers = statement.node.handler_list.exception_handler_list
            if not handlers:
                raise
            self._session.variables["error.message"] = "STRING", error.message
            self._handling.append(error)
            try:
                self.run(statement.statements_in(handlers[0].statement_list))
            finally:
                self._handling.pop()
        for name in set(self._session.variables) - outer:
            del self._session.variables[name]
        self._may_declare = False

    def _raise(self, statement):
        if not statement.node.HasField("message"):
            # Whether the reason survives is not documented.
            raise ApiError("invalidQuery", self._handling[-1].message)
        raise ApiError("invalidQuery", self._evaluate(statement.text_of(statement.node.message))[1])

    def _evaluate(self, expression):
        [(_, kind)], [(value,)] = self._run_statement(f"SELECT {expression}", "EXPRESSION")
        return kind, value
