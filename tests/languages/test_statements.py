"""Which probe stands for which line."""

import pytest

from lab.toolchains.languages.go_statements import GoStatements
from lab.toolchains.languages.rust_statements import RustStatements

# Lines with one letter share their probes. `-` can't be followed, and a blank holds no code.
RUST = """\
- use std::fmt;
- const N: usize = { 2 };
a fn f(x: u8) -> P {
b     let p = P {
b         one: 1,
-         #[cfg(windows)]
-         two: 2,
      };
c     cfg_if! {
-         if #[cfg(windows)] {
d             g();
          } else {
e             h();
          }
      }
f     unknown!(x, {
-         maybe();
      });
      // a comment
g     let Some(y) = x.checked_add(1) else {
h         return p;
      };
-     const M: u8 = 1;
i     assert_eq!(
i         x,
i         y,
-         "{}",
-         z()
      );
j     p
  }
"""
GO = """\
- package p
- var n = 1
a func f(c chan int) {
b     select {
c     case <-c:
d         g(1,
d           2)
e     default:
      }
      // a comment
f     defer func() {
g         g(0, 0)
      }()
  }
"""


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("start", ["", "\ufeff"])
@pytest.mark.parametrize(("parse", "marked"), [(RustStatements, RUST), (GoStatements, GO)])
def test_a_line_is_credited_only_to_a_probe_that_runs_with_it(parse, marked, start, ending):
    lines = marked.splitlines()
    text = (start + "".join(line[2:] + ending for line in lines)).encode()
    statements, letters = parse(text), {(): "-"}
    seen = ""
    for number in range(1, len(lines) + 1):
        sites = statements.sites.get(number)
        seen += " " if sites is None else letters.setdefault(tuple(sites), chr(ord("a") + len(letters) - 1))
    assert seen == "".join(line[0] for line in lines)
    every = {site: [number] for number, own in statements.sites.items() for site in own}
    probed = statements.with_probes(every).split(b"\n")
    assert b"comment" in probed[next(n for n, line in enumerate(lines) if "comment" in line)]
