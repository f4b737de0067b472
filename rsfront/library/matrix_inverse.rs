// The inverse of a 4x4 matrix, by cofactors. Computed in double, where no product of four floats
// overflows and the error from cancellation is negligible in a float.
#include "primitives.rsh"

#define COLUMN(m, col) ((double4){m->m[4 * col], m->m[4 * col + 1], m->m[4 * col + 2], m->m[4 * col + 3]})

// Lane i is the determinant of columns a, b and c without row i, with the sign that row has in a
// cofactor of column 0. With `minus` = 1, every term is added.
static double4 get_cofactors(double4 a, double4 b, double4 c, double minus) {
    double4 minors = a.yxxx * (b.zzyy * c.wwwz + minus * b.wwwz * c.zzyy) +
                     a.zzyy * (b.wwwz * c.yxxx + minus * b.yxxx * c.wwwz) +
                     a.wwwz * (b.yxxx * c.zzyy + minus * b.zzyy * c.yxxx);
    return minors * (double4){1.0, minus, 1.0, minus};
}

static double4 abs_lanes(double4 v) { return (double4){__fabs(v.x), __fabs(v.y), __fabs(v.z), __fabs(v.w)}; }

static double sum_lanes(double4 v) { return v.x + v.y + v.z + v.w; }

static void set_column(rs_matrix4x4 *m, int col, double4 v) {
    for (int row = 0; row < 4; row++) m->m[4 * col + row] = v[row];
}

// Returns false, with `m` unchanged, if the determinant is within the rounding error of the elements.
bool BUILTIN rsMatrixInverseTranspose(rs_matrix4x4 *m) {
    double4 a = COLUMN(m, 0), b = COLUMN(m, 1), c = COLUMN(m, 2), d = COLUMN(m, 3);
    double4 first = get_cofactors(b, c, d, -1.0);
    double determinant = sum_lanes(a * first);
    double bound = sum_lanes(abs_lanes(a) * get_cofactors(abs_lanes(b), abs_lanes(c), abs_lanes(d), 1.0));
    if (!(__fabs(determinant) > bound * 0x1p-24)) return false;
    double inverse = 1.0 / determinant;
    set_column(m, 0, first * inverse);
    set_column(m, 1, get_cofactors(c, a, d, -1.0) * inverse);
    set_column(m, 2, get_cofactors(a, b, d, -1.0) * inverse);
    set_column(m, 3, get_cofactors(b, a, c, -1.0) * inverse);
    return true;
}

bool BUILTIN rsMatrixInverse(rs_matrix4x4 *m) {
    if (!rsMatrixInverseTranspose(m)) return false;
    rsMatrixTranspose(m);
    return true;
}
