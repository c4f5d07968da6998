"""Has LAPACK take the norms of a matrix's columns."""

import numpy

matrix = numpy.arange(1.0, 17.0).reshape(4, 4) ** 0.5
q, r = numpy.linalg.qr(matrix)
assert numpy.allclose(q @ r, matrix)
