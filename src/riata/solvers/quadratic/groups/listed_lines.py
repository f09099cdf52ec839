"""Products of some rows of an array with a few vectors, four rows at a time, for kernels."""

from riata.support.arrays import Floats, Indices
from riata.support.compiled import subroutine
from riata.support.native import line_of


@subroutine
def fill_dots(lines: Floats, listed: Indices, vectors: Floats, out: Floats) -> None:
    """out[j, k] = lines[j] · vectors[k] for each listed j. Two vectors share each read."""
    last = len(listed) - 1
    for at in range(0, len(listed), 4):
        p, q, r, s = (
            listed[at],
            listed[min(at + 1, last)],
            listed[min(at + 2, last)],
            listed[min(at + 3, last)],
        )
        a, b, c, d = (
            line_of(lines, p, 0),
            line_of(lines, q, 0),
            line_of(lines, r, 0),
            line_of(lines, s, 0),
        )
        for k in range(0, len(vectors), 2):
            m = min(k + 1, len(vectors) - 1)
            u, v = line_of(vectors, k, 0), line_of(vectors, m, 0)
            au = bu = cu = du = av = bv = cv = dv = 0.0
            for i in range(len(u)):
                au, bu, cu, du = (
                    au + a[i] * u[i],
                    bu + b[i] * u[i],
                    cu + c[i] * u[i],
                    du + d[i] * u[i],
                )
                av, bv, cv, dv = (
                    av + a[i] * v[i],
                    bv + b[i] * v[i],
                    cv + c[i] * v[i],
                    dv + d[i] * v[i],
                )
            out[p, k], out[q, k], out[r, k], out[s, k] = au, bu, cu, du
            out[p, m], out[q, m], out[r, m], out[s, m] = av, bv, cv, dv


@subroutine
def add_lines(lines: Floats, listed: Indices, amounts: Floats, out: Floats) -> None:
    """out[k] += Σ amounts[j, k] · lines[j] over the listed j."""
    last = len(listed) - 1
    for at in range(0, len(listed), 4):
        p, q, r, s = (
            listed[at],
            listed[min(at + 1, last)],
            listed[min(at + 2, last)],
            listed[min(at + 3, last)],
        )
        a, b, c, d = (
            line_of(lines, p, 0),
            line_of(lines, q, 0),
            line_of(lines, r, 0),
            line_of(lines, s, 0),
        )
        for k in range(len(out)):
            w, x = amounts[p, k], amounts[q, k] * (at + 1 <= last)
            y, z = amounts[r, k] * (at + 2 <= last), amounts[s, k] * (at + 3 <= last)
            total = line_of(out, k, 0)
            for i in range(len(total)):
                total[i] += w * a[i] + x * b[i] + y * c[i] + z * d[i]
