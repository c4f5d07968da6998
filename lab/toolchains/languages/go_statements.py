"""The statements of a Go file."""

from collections.abc import Iterator, Sequence

import tree_sitter_go
from tree_sitter import Language, Node, Parser

from lab.toolchains.statements import Site, Statements, Token, is_token

_CASES = ("expression_case", "type_case", "communication_case", "default_case")
_LABELLED = ("for_statement", "expression_switch_statement", "type_switch_statement", "select_statement")
_RUNTIME = """
var labDone{0} [{1}]bool

//go:norace
func labHit{0}(number int, path string) {{
	if !labDone{0}[number-{0}] {{
		labDone{0}[number-{0}] = true
		if file, err := labSyscall.Open(path, labSyscall.O_CREAT|labSyscall.O_CLOEXEC, 0666); err == nil {{
			labSyscall.Close(file)
		}}
	}}
}}
"""


class GoStatements(Statements):
    """Each statement, case and function has a site."""

    def __init__(self, text: bytes) -> None:
        super().__init__(text)
        self._root = Parser(Language(tree_sitter_go.language())).parse(text).root_node
        self._first = 0

    def tokens(self) -> Iterator[Token]:
        pending: list[tuple[Node, Site | None]] = [(self._root, None)]
        while pending:
            node, site = pending.pop()
            if is_token(node):
                yield node.start_point.row + 1, None if self._root.has_error else site
            pending += ((child, _site_of(child, node) or site) for child in reversed(node.children))

    def additions(self, numbers: Sequence[int]) -> Iterator[tuple[int, bytes]]:
        # Each file of a package needs its own names.
        self._first = min(numbers)
        package = next(node for node in self._root.children if node.type == "package_clause")
        yield package.end_byte, b'; import labSyscall "syscall"'
        yield len(self.text), _RUNTIME.format(self._first, max(numbers) - self._first + 1).encode()

    def probe(self, number: int) -> bytes:
        return f'labHit{self._first}({number}, "/lab/records/ran-{number}")/*LAB_PROBE_{number}*/;'.encode()


def _site_of(node: Node, parent: Node) -> Site | None:
    if node.is_extra or not node.is_named:
        return None
    if node.type in _CASES:
        return Site(next(child.end_byte for child in node.children if child.type == ":"))
    # A condition runs even where its case is not taken.
    if parent.type == "expression_case" and node.type == "expression_list" and _has_no_value(parent.parent):
        return Site(node.start_byte, b"func() bool { ", b" return true }() && ")
    if node.type in ("function_declaration", "method_declaration"):
        return Site(body.start_byte + 1) if (body := node.child_by_field_name("body")) else None
    if node.type == "if_statement" and parent.type == "if_statement":
        return Site(node.start_byte, end=node.end_byte)
    # A jump passes by what comes before its label, and a loop must stay right behind its own.
    if node.type == "labeled_statement" and node.children[-1].type not in _LABELLED:
        return Site(node.children[1].end_byte)
    return Site(node.start_byte) if parent.type == "statement_list" else None


def _has_no_value(switch: Node | None) -> bool:
    return switch is not None and switch.child_by_field_name("value") is None
