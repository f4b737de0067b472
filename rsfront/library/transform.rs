// 4x4 translation, rotation, scale and projection matrices, as OpenGL defines them. Angles are in degrees.
// In the initialisers here, each line is a column.
#include "primitives.rsh"

void BUILTIN rsMatrixLoadScale(rs_matrix4x4 *m, float x, float y, float z) {
    rsMatrixLoadIdentity(m);
    m->m[0] = x;
    m->m[5] = y;
    m->m[10] = z;
}

void BUILTIN rsMatrixLoadTranslate(rs_matrix4x4 *m, float x, float y, float z) {
    rsMatrixLoadIdentity(m);
    m->m[12] = x;
    m->m[13] = y;
    m->m[14] = z;
}

// Rodrigues' formula. Half turns keep right angles exact.
void BUILTIN rsMatrixLoadRotate(rs_matrix4x4 *m, float angle, float x, float y, float z) {
    float3 axis = normalize((float3){x, y, z});
    float cosine = cospi(angle / 180.0f);
    float3 outer = axis * (1.0f - cosine), skew = axis * sinpi(angle / 180.0f);
    *m = (rs_matrix4x4){{
        outer.x * axis.x + cosine,   outer.x * axis.y + skew.z, outer.x * axis.z - skew.y, 0,
        outer.y * axis.x - skew.z, outer.y * axis.y + cosine,   outer.y * axis.z + skew.x, 0,
        outer.z * axis.x + skew.y, outer.z * axis.y - skew.x, outer.z * axis.z + cosine,   0,
        0,                           0,                           0,                           1,
    }};
}

void BUILTIN rsMatrixScale(rs_matrix4x4 *m, float x, float y, float z) {
    for (int row = 0; row < 4; row++) {
        m->m[row] *= x;
        m->m[4 + row] *= y;
        m->m[8 + row] *= z;
    }
}

void BUILTIN rsMatrixTranslate(rs_matrix4x4 *m, float x, float y, float z) {
    float4 origin = rsMatrixMultiply(m, (float3){x, y, z});
    for (int row = 0; row < 4; row++) m->m[12 + row] = origin[row];
}

void BUILTIN rsMatrixRotate(rs_matrix4x4 *m, float angle, float x, float y, float z) {
    rs_matrix4x4 rotation;
    rsMatrixLoadRotate(&rotation, angle, x, y, z);
    rsMatrixMultiply(m, &rotation);
}

void BUILTIN rsMatrixLoadOrtho(rs_matrix4x4 *m, float left, float right, float bottom, float top,
                               float near, float far) {
    float width = right - left, height = top - bottom, depth = far - near;
    *m = (rs_matrix4x4){{
        2 / width,               0,                        0,                     0,
        0,                       2 / height,               0,                     0,
        0,                       0,                        -2 / depth,            0,
        -(right + left) / width, -(top + bottom) / height, -(far + near) / depth, 1,
    }};
}

void BUILTIN rsMatrixLoadFrustum(rs_matrix4x4 *m, float left, float right, float bottom, float top,
                                 float near, float far) {
    float width = right - left, height = top - bottom, depth = far - near;
    *m = (rs_matrix4x4){{
        2 * near / width,       0,                       0,                       0,
        0,                      2 * near / height,       0,                       0,
        (right + left) / width, (top + bottom) / height, -(far + near) / depth,   -1,
        0,                      0,                       -2 * far * near / depth, 0,
    }};
}

void BUILTIN rsMatrixLoadPerspective(rs_matrix4x4 *m, float fovy, float aspect, float near, float far) {
    float top = near * tanpi(fovy / 360.0f), right = top * aspect;
    rsMatrixLoadFrustum(m, -right, right, -top, top, near, far);
}

#define ROW(m, row) ((float4){m->m[row], m->m[4 + row], m->m[8 + row], m->m[12 + row]})

static float4 normalize_plane(float4 plane) { return plane / length(plane.xyz); }

// A point is in view where its projected x, y and z lie between -w and w. Normals point inward.
void BUILTIN rsExtractFrustumPlanes(const rs_matrix4x4 *m, float4 *left, float4 *right, float4 *top,
                                    float4 *bottom, float4 *near, float4 *far) {
    float4 x = ROW(m, 0), y = ROW(m, 1), z = ROW(m, 2), w = ROW(m, 3);
    *left = normalize_plane(w + x);
    *right = normalize_plane(w - x);
    *top = normalize_plane(w - y);
    *bottom = normalize_plane(w + y);
    *near = normalize_plane(w + z);
    *far = normalize_plane(w - z);
}

static bool is_behind(float4 sphere, float4 plane) {
    return dot(plane.xyz, sphere.xyz) + plane.w < -sphere.w;
}

// `sphere` is (centre, radius). Returns true if any part of it is inside.
bool BUILTIN rsIsSphereInFrustum(float4 *sphere, float4 *left, float4 *right, float4 *top, float4 *bottom,
                                 float4 *near, float4 *far) {
    float4 s = *sphere;
    return !(is_behind(s, *left) || is_behind(s, *right) || is_behind(s, *top) || is_behind(s, *bottom) ||
             is_behind(s, *near) || is_behind(s, *far));
}
