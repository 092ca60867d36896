"""Name a version of some code by what it does, so that rewording it changes nothing."""

import ast
import hashlib
from collections.abc import Iterable
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]


def fingerprint(patterns: Iterable[str], settings: object = None) -> str:
    """A short hash of `settings` and of the package's files that match `patterns`.

    Comments, layout, docstrings and the wording of errors are left out.
    """
    sha = hashlib.sha256(repr(settings).encode())
    for source in sorted({path for pattern in patterns for path in PACKAGE.glob(pattern)}):
        sha.update(ast.unparse(_WithoutProse().visit(ast.parse(source.read_bytes()))).encode())
    return sha.hexdigest()[:8]


class _WithoutProse(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Raise(self, node: ast.Raise) -> ast.Raise:
        return ast.Raise()
