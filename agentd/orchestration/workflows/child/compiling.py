"""Compile a script so that its top level may await and return."""

from __future__ import annotations

import ast
from types import CodeType

RETURN = "__workflow_return__"
"""The name under which a script must be given `Returned`."""


class Returned(BaseException):
    """This stands for a top-level `return`. Wrapping the script in a function would make its globals local."""


class _TopLevel(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            return node
        self.generic_visit(node)
        if isinstance(node, ast.Return):
            value = node.value or ast.Constant(None)
            return ast.copy_location(ast.Raise(ast.Call(ast.Name(RETURN, ast.Load()), [value], [])), node)
        if isinstance(node, ast.Try) and node.handlers:  # A bare `except` must not catch it.
            node.handlers.insert(0, ast.ExceptHandler(ast.Name(RETURN, ast.Load()), None, [ast.Raise()]))
        return node


def compiled(text: str, source: str) -> CodeType:
    tree = ast.parse(text, source)
    _TopLevel().visit(tree)
    ast.fix_missing_locations(tree)
    code: CodeType = compile(tree, source, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code
