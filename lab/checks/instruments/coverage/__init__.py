"""`coverage`: which of the changed lines were compiled, and which ran.

A copy of the build gets a probe before each changed statement, which sets that line's byte in a mapped file.
Counters such as gcov's infer some lines from others, and so credit lines that an exception, a signal or
another thread's exit cut off. A probe is only ever set by running.

`launcher`, `c_probes`, `c_text`, `fortran` and `located` also run inside the image, on Python 3.9 and alone.
"""
