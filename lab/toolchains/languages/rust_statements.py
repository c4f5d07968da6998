"""The statements of a Rust file, with those of the functions that its macros define."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import tree_sitter_rust
from tree_sitter import Language, Node, Parser

from lab.toolchains.statements import Site, Statements, Token, is_comment, is_token

# It is safe code, and needs nothing from its crate. rustc lists the variable if the probe is compiled.
_PROBE = (
    'let () = {{ extern crate std as lab; let _ = lab::option_env!("LAB_PROBE_{0}");'
    " static DONE: lab::sync::atomic::AtomicBool = lab::sync::atomic::AtomicBool::new(false);"
    " if !DONE.load(lab::sync::atomic::Ordering::Relaxed) {{"
    " DONE.store(true, lab::sync::atomic::Ordering::Relaxed);"
    ' let _ = lab::fs::File::create("/lab/records/ran-{0}"); }} }};'
)
_CONSTANT = ("const_block", "array_type", "type_arguments")
_DECLARATIONS = ("_item", "use_declaration", "extern_crate_declaration", "macro_definition")
_CFG = re.compile(rb"#\[\s*cfg\s*\(")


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
        return self._tokens(_parsed(self.text), _Text(), runs=False)

    def probe(self, number: int) -> bytes:
        return _PROBE.format(number).encode()

    def _tokens(self, root: Node, text: _Text, *, runs: bool) -> Iterator[Token]:
        pending: list[tuple[Node, Site | None, bool]] = [(root, None, runs)]
        while pending:
            node, site, runs = pending.pop()
            if is_token(node):
                yield text.row + node.start_point.row + 1, site
            elif node.type == "token_tree" and node.children[0].type == "{":
                site = None  # Its macro may run it, or not.
                is_branch = runs and _is_branch(node)
                if inner := (is_branch or _holds_items(node)) and _as_code(node, text, is_block=is_branch):
                    yield from self._tokens(*inner, runs=is_branch)
                    continue
            message = _message_start(node)
            for child in (one for one in reversed(node.children) if not is_comment(one)):
                is_run = _is_run(child, node, runs) and child.start_byte < message
                own = _site_of(child, node, text) if is_run else None
                pending.append(
                    (child, own or (site if is_run and not _is_conditional(child) else None), is_run)
                )


def _is_run(node: Node, parent: Node, is_parent_run: bool) -> bool:
    """Return whether `node` is code that only the program runs, and never the compiler."""
    if node.type == "function_item":
        modifiers = (one.text or b"" for one in node.children if one.type == "function_modifiers")
        return not node.has_error and b"const" not in b"".join(modifiers)
    is_declaration = node.type.endswith(_DECLARATIONS) and node.type != "attribute_item"
    is_constant = node.type in _CONSTANT or node == parent.child_by_field_name("length")
    return is_parent_run and not (is_declaration or is_constant)


def _message_start(node: Node) -> int:
    """Return where an assertion's arguments start that only a failure evaluates, or else the node's end."""
    call = node.parent if node.type == "token_tree" else None
    name = call.child_by_field_name("macro") if call else None
    if not (found := re.fullmatch(rb"(?:\w+::)?(?:debug_)?assert(_eq|_ne)?", (name and name.text) or b"")):
        return node.end_byte
    commas = [one.end_byte for one in node.children if one.type == ","]
    return [*commas[bool(found[1]) :], node.end_byte][0]


def _is_conditional(node: Node) -> bool:
    """Return whether `node` is a `cfg` attribute or has one, as a field or an argument may."""
    near = (node, node.prev_named_sibling, *node.named_children[:1])
    return any(one and one.type == "attribute_item" and _CFG.match(one.text or b"") for one in near)


def _is_branch(tree: Node) -> bool:
    """Return whether `tree` is a branch of a statement such as `cfg_if!`."""
    whole = tree.parent
    call = whole.parent if whole else None
    place = call.parent if call and call.type == "macro_invocation" else None
    is_statement = place is not None and place.type in ("block", "expression_statement")
    return is_statement and bool(whole and re.match(rb"\{\s*if\s*#\[cfg", whole.text or b""))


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
    if parent.type == "match_pattern" and node == parent.child_by_field_name("condition"):
        return None if node.type.startswith("let_") else text.site(node.start_byte, _span(node), wraps=True)
    if node.type == "if_expression" and parent.type == "else_clause":
        return text.site(node.start_byte, _span(node), wraps=True)
    if parent.type != "block" or not node.is_named:
        return None
    while node.type == "attribute_item" and node.next_named_sibling:
        node = node.next_named_sibling
    if node.type.endswith((*_DECLARATIONS, "empty_statement", "label")) or node.is_extra:
        return None
    # The probe must be left out wherever its statement is.
    earlier = reversed([one for one in parent.named_children if one.end_byte <= node.start_byte])
    attributes = list(takewhile(lambda one: one.type == "attribute_item" or one.is_extra, earlier))
    conditions = (b" ".join((one.text or b"").split()) for one in attributes if one.type == "attribute_item")
    start = min(one.start_byte for one in (node, *attributes))
    own = b"".join(one for one in conditions if _CFG.match(one))
    return text.site(start, range(start, node.end_byte), own)


def _holds_items(node: Node) -> bool:
    """Return whether `node` is what a macro expands to, or what one makes items of."""
    above = node
    while above.type.startswith("token_") and above.parent:
        above = above.parent
    place = (
        above.parent.parent if above.parent and above.parent.type == "expression_statement" else above.parent
    )
    return above.type == "macro_rule" or bool(place and place.type in ("source_file", "declaration_list"))


def _as_code(tree: Node, text: _Text, *, is_block: bool) -> tuple[Node, _Text] | None:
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
    root = _parsed((plain if is_block else b" " + plain[1:-1]).replace(b"$", b"_"))
    # A macro with a syntax of its own may still hold whole functions.
    if root.has_error and (is_block or not any(one.text == b"fn" for one in tree.children)):
        return None
    return root, _Text(text.offset + tree.start_byte, text.row + tree.start_point.row, tuple(repetitions))
