"""The statements of a Rust file, with those of the functions that its macros define."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

from lab.toolchains.statements import Site, Statements, Token, is_token

# It is safe code, and needs nothing from its crate. rustc lists the variable if the probe is compiled.
_PROBE = (
    'let () = {{ extern crate std as lab; let _ = lab::option_env!("LAB_PROBE_{0}");'
    " static DONE: lab::sync::atomic::AtomicBool = lab::sync::atomic::AtomicBool::new(false);"
    " if !DONE.load(lab::sync::atomic::Ordering::Relaxed) {{"
    " DONE.store(true, lab::sync::atomic::Ordering::Relaxed);"
    ' let _ = lab::fs::File::create("/lab/records/ran-{0}"); }} }};'
)
_CONSTANT = ("const_item", "static_item", "const_block", "array_type", "type_arguments", "enum_item")
_DECLARATIONS = ("_item", "use_declaration", "extern_crate_declaration", "macro_definition", "label")


@dataclass(frozen=True)
class _Text:
    """The file, or a macro's tokens that were parsed as code. It starts at `offset`, in the line `row`."""

    offset: int = 0
    row: int = 0
    repetitions: tuple[range, ...] = ()

    def site(self, start: int, whole: range, before: bytes = b"", *, wraps: bool = False) -> Site | None:
        """Return a site at `start` for the code `whole`, unless a macro repeats only a part of that."""
        if any((whole.start in one) != (whole.stop - 1 in one) for one in self.repetitions):
            return None
        return Site(self.offset + start, before, end=self.offset + whole.stop if wraps else None)


class RustStatements(Statements):
    """Each statement, arm, closure and function has a site, but for those that the compiler may evaluate."""

    def tokens(self) -> Iterator[Token]:
        return self._tokens(_parsed(self.text), _Text(), None)

    def probe(self, number: int) -> bytes:
        return _PROBE.format(number).encode()

    def _tokens(self, root: Node, text: _Text, outer: Site | None) -> Iterator[Token]:
        pending: list[tuple[Node, Site | None, bool]] = [(root, outer, False)]
        while pending:
            node, site, runs = pending.pop()
            if is_token(node):
                yield text.row + node.start_point.row + 1, site
            elif _holds_items(node) and (inner := _as_code(node, text)):
                yield from self._tokens(*inner, site)
                continue
            for child in (one for one in reversed(node.children) if not one.is_extra):
                if child.type == "function_item":
                    modifiers = (
                        one.text or b"" for one in child.children if one.type == "function_modifiers"
                    )
                    is_run = not child.has_error and b"const" not in b"".join(modifiers)
                else:
                    is_run = (
                        runs and child.type not in _CONSTANT and child != node.child_by_field_name("length")
                    )
                if child.type.endswith(_DECLARATIONS[:-1]) and child.type not in (
                    "attribute_item",
                    "function_item",
                ):
                    pending.append((child, None, False))
                else:
                    own = _site_of(child, node, text) if is_run else None
                    pending.append((child, own or (None if child.type == "function_item" else site), is_run))


def _parsed(text: bytes) -> Node:
    return Parser(Language(tree_sitter_rust.language())).parse(text).root_node


def _span(node: Node) -> range:
    return range(node.start_byte, node.end_byte)


def _site_of(node: Node, parent: Node, text: _Text) -> Site | None:
    body = node.child_by_field_name("value" if node.type == "match_arm" else "body")
    if body and node.type in ("function_item", "match_arm", "closure_expression"):
        # The pattern or the signature counts as run when the body begins.
        if body.type != "block":
            return text.site(body.start_byte, _span(body), wraps=True)
        first = max(one.end_byte for one in body.children if one.type in ("{", "inner_attribute_item"))
        return text.site(first, _span(body))
    if node.type == "if_expression" and parent.type == "else_clause":
        return text.site(node.start_byte, _span(node), wraps=True)
    if parent.type != "block" or not node.is_named:
        return None
    while node.type == "attribute_item" and node.next_named_sibling:
        node = node.next_named_sibling
    if node.type.endswith((*_DECLARATIONS, "empty_statement")) or node.is_extra:
        return None
    # The probe must be left out wherever its statement is.
    earlier = reversed([one for one in parent.named_children if one.end_byte <= node.start_byte])
    attributes = list(takewhile(lambda one: one.type == "attribute_item" or one.is_extra, earlier))
    conditions = (b" ".join((one.text or b"").split()) for one in attributes if one.type == "attribute_item")
    start = min(one.start_byte for one in (node, *attributes))
    own = b"".join(one for one in conditions if re.match(rb"#\[ ?cfg ?\(", one))
    return text.site(start, range(start, node.end_byte), own)


def _holds_items(node: Node) -> bool:
    """Return whether `node` is in braces, and either what a macro expands to or what one makes items of."""
    if node.type != "token_tree" or node.children[0].type != "{":
        return False
    above = node
    while above.type.startswith("token_") and above.parent:
        above = above.parent
    place = (
        above.parent.parent if above.parent and above.parent.type == "expression_statement" else above.parent
    )
    return above.type == "macro_rule" or bool(place and place.type in ("source_file", "declaration_list"))


def _as_code(tree: Node, text: _Text) -> tuple[Node, _Text] | None:
    """Parse the tokens between a macro's braces, if they are code once its variables are plain names."""
    code, repetitions, pending = bytearray(tree.text or b""), [], [tree]
    while pending:
        pending += (node := pending.pop()).children
        if node.type == "token_repetition":
            start, close = (
                one.start_byte - tree.start_byte
                for one in (node, *(c for c in node.children if c.type == ")"))
            )
            end = node.end_byte - tree.start_byte
            code[start : start + 2], code[close:end] = b"  ", b" " * (end - close)
            repetitions.append(range(start, end))
    # Visibility and other modifiers are the variables that could not be names.
    plain = re.sub(
        rb"\$\w+(?=\s+(?:unsafe\s+)?(?:struct|mod|enum)\b)|\$vis\w*", lambda one: b" " * len(one[0]), code
    )
    root = _parsed(b" " + plain[1:-1].replace(b"$", b"_"))
    if root.has_error:
        return None
    return root, _Text(text.offset + tree.start_byte, text.row + tree.start_point.row, tuple(repetitions))
