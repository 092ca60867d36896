"""Turn part of a built page into Markdown that stock JupyterLab renders.

Working from the page, not from the MyST source, means that every number, citation and
cross-reference is already resolved.
"""

import re
from collections.abc import Iterable
from textwrap import indent

from bs4 import Comment, PageElement, Tag

_WRAPPERS = {"em": "*", "cite": "*", "strong": "**"}


def block(node: PageElement) -> str:
    """Return the Markdown for a paragraph, heading, list, table, formula or box."""
    if not isinstance(node, Tag):
        return inline(node).strip()
    classes = node.get("class", [])
    if "math" in classes:
        return _display_maths(node)
    if "admonition-title" in classes:
        return f"**{text(node)}**"
    if "admonition" in classes or node.name == "blockquote":
        return indent(_blocks(node.children), "> ", lambda line: True)
    if re.fullmatch(r"h\d", node.name):
        return f"{'#' * int(node.name[1])} {text(node)}"
    if node.name in ("ul", "ol"):
        bullet = "-   " if node.name == "ul" else "1.  "
        items = (_blocks(item.children) for item in node.find_all("li", recursive=False))
        return "\n".join(bullet + indent(item, "    ").lstrip() for item in items)
    if node.name == "table":
        return _table(node)
    if node.name == "pre":
        return f"```\n{node.get_text().rstrip()}\n```"
    if node.name in ("p", "dt", "span"):
        return text(node)
    return _blocks(node.children)


def text(node: Tag) -> str:
    """Return the Markdown for an element's contents, on one line."""
    return " ".join("".join(map(inline, node.children)).split())


def inline(node: PageElement) -> str:
    if not isinstance(node, Tag):
        return "" if isinstance(node, Comment) else re.sub(r"([\\`*_$<|])", r"\\\1", str(node))
    classes = node.get("class", [])
    if "headerlink" in classes:
        return ""
    if "math" in classes:
        return f"${node.get_text()[2:-2].strip()}$"
    if node.name == "br":
        return "<br>"
    if node.name == "code":
        return f"`{node.get_text()}`"
    if "external" in classes:
        return f"[{text(node)}]({node['href']})"
    if "caption-number" in classes and node.find_parent("figcaption"):
        return f"**{text(node)}** "
    mark = _WRAPPERS.get(node.name, "")
    return mark + "".join(map(inline, node.children)) + mark


def _blocks(nodes: Iterable[PageElement]) -> str:
    return "\n\n".join(filter(None, map(block, nodes)))


def _display_maths(node: Tag) -> str:
    # One line, because inside a quotation JupyterLab would take each later ">" for maths.
    tex = " ".join("".join(node.find_all(string=True, recursive=False)).split())
    tex = tex.removeprefix(r"\[").removesuffix(r"\]").strip()
    if number := node.select_one(".eqno"):
        tex += rf" \tag{{{text(number).strip('()')}}}"
    return f"$$ {tex} $$"


def _table(node: Tag) -> str:
    rows = [[text(cell) for cell in row.find_all(["th", "td"])] for row in node.find_all("tr")]
    rows.insert(1, [":--"] * len(rows[0]))
    table = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"{text(node.caption)}\n\n{table}" if node.caption else table
