// Matrix elements, copies and products. Matrices are column-major. Every function reads its inputs
// before it writes, so arguments may alias.
#include "primitives.rsh"

#define FOR_EACH_ELEMENT(n) for (int col = 0; col < n; col++) for (int row = 0; row < n; row++)

#define DEFINE_MATRIX_BUILTINS(Matrix, n)                                                   \
    float BUILTIN rsMatrixGet(const Matrix *m, uint32_t col, uint32_t row) {                \
        return m->m[col * n + row];                                                         \
    }                                                                                       \
    void BUILTIN rsMatrixSet(Matrix *m, uint32_t col, uint32_t row, float v) {              \
        m->m[col * n + row] = v;                                                            \
    }                                                                                       \
    void BUILTIN rsMatrixLoadIdentity(Matrix *m) {                                          \
        FOR_EACH_ELEMENT(n) m->m[col * n + row] = col == row ? 1.0f : 0.0f;                 \
    }                                                                                       \
    void BUILTIN rsMatrixLoad(Matrix *m, const Matrix *source) { *m = *source; }            \
    void BUILTIN rsMatrixLoad(Matrix *m, const float *elements) {                           \
        Matrix result;                                                                      \
        for (int i = 0; i < n * n; i++) result.m[i] = elements[i];                          \
        *m = result;                                                                        \
    }                                                                                       \
    void BUILTIN rsMatrixTranspose(Matrix *m) {                                             \
        Matrix old = *m;                                                                    \
        FOR_EACH_ELEMENT(n) m->m[col * n + row] = old.m[row * n + col];                     \
    }                                                                                       \
    void BUILTIN rsMatrixLoadMultiply(Matrix *m, const Matrix *lhs, const Matrix *rhs) {    \
        Matrix a = *lhs, b = *rhs;                                                          \
        FOR_EACH_ELEMENT(n) {                                                               \
            float sum = a.m[row] * b.m[col * n];                                            \
            for (int k = 1; k < n; k++) sum = mad(a.m[k * n + row], b.m[col * n + k], sum); \
            m->m[col * n + row] = sum;                                                      \
        }                                                                                   \
    }                                                                                       \
    void BUILTIN rsMatrixMultiply(Matrix *m, const Matrix *rhs) { rsMatrixLoadMultiply(m, m, rhs); }

DEFINE_MATRIX_BUILTINS(rs_matrix2x2, 2)
DEFINE_MATRIX_BUILTINS(rs_matrix3x3, 3)
DEFINE_MATRIX_BUILTINS(rs_matrix4x4, 4)

// Loads a smaller matrix into the top left corner of the identity.
#define DEFINE_WIDENING_LOAD(Matrix, n)                                   \
    void BUILTIN rsMatrixLoad(rs_matrix4x4 *m, const Matrix *source) {    \
        Matrix small = *source;                                           \
        rsMatrixLoadIdentity(m);                                          \
        FOR_EACH_ELEMENT(n) m->m[col * 4 + row] = small.m[col * n + row]; \
    }

DEFINE_WIDENING_LOAD(rs_matrix2x2, 2)
DEFINE_WIDENING_LOAD(rs_matrix3x3, 3)

#define COLUMN2(m, col) ((float2){m->m[2 * col], m->m[2 * col + 1]})
#define COLUMN3(m, col) ((float3){m->m[3 * col], m->m[3 * col + 1], m->m[3 * col + 2]})
#define COLUMN4(m, col) ((float4){m->m[4 * col], m->m[4 * col + 1], m->m[4 * col + 2], m->m[4 * col + 3]})

float2 BUILTIN rsMatrixMultiply(const rs_matrix2x2 *m, float2 v) {
    return mad(COLUMN2(m, 1), v.yy, COLUMN2(m, 0) * v.x);
}

// Missing lanes of the vector are z = 0 and w = 1.
float3 BUILTIN rsMatrixMultiply(const rs_matrix3x3 *m, float2 v) {
    return mad(COLUMN3(m, 1), v.yyy, COLUMN3(m, 0) * v.x);
}

float3 BUILTIN rsMatrixMultiply(const rs_matrix3x3 *m, float3 v) {
    return mad(COLUMN3(m, 2), v.zzz, rsMatrixMultiply(m, v.xy));
}

// `sum` plus the first two columns, weighted by v.
static float4 add_columns(const rs_matrix4x4 *m, float2 v, float4 sum) {
    return mad(COLUMN4(m, 0), v.xxxx, mad(COLUMN4(m, 1), v.yyyy, sum));
}

float4 BUILTIN rsMatrixMultiply(const rs_matrix4x4 *m, float2 v) { return add_columns(m, v, COLUMN4(m, 3)); }

float4 BUILTIN rsMatrixMultiply(const rs_matrix4x4 *m, float3 v) {
    return add_columns(m, v.xy, mad(COLUMN4(m, 2), v.zzzz, COLUMN4(m, 3)));
}

float4 BUILTIN rsMatrixMultiply(const rs_matrix4x4 *m, float4 v) {
    return add_columns(m, v.xy, mad(COLUMN4(m, 2), v.zzzz, COLUMN4(m, 3) * v.w));
}
