// Quaternions: xyz is the vector part, and w the real part. Angles are in degrees. Every function
// reads its inputs before it writes, so arguments may alias.
#include "primitives.rsh"

static rs_quaternion make_quaternion(float3 vector, float real) {
    return (rs_quaternion){vector.x, vector.y, vector.z, real};
}

void BUILTIN rsQuaternionSet(rs_quaternion *q, float w, float x, float y, float z) {
    *q = (rs_quaternion){x, y, z, w};
}

void BUILTIN rsQuaternionSet(rs_quaternion *q, const rs_quaternion *rhs) { *q = *rhs; }
void BUILTIN rsQuaternionAdd(rs_quaternion *q, const rs_quaternion *rhs) { *q += *rhs; }
void BUILTIN rsQuaternionConjugate(rs_quaternion *q) { *q = make_quaternion(-q->xyz, q->w); }
void BUILTIN rsQuaternionNormalize(rs_quaternion *q) { *q = normalize(*q); }
float BUILTIN rsQuaternionDot(const rs_quaternion *a, const rs_quaternion *b) { return dot(*a, *b); }
void BUILTIN rsQuaternionMultiply(rs_quaternion *q, float scalar) { *q *= scalar; }

// As on Android, the product is normalized, so that a chain of rotations does not drift.
void BUILTIN rsQuaternionMultiply(rs_quaternion *q, const rs_quaternion *rhs) {
    rs_quaternion a = *q, b = *rhs;
    float3 vector = a.w * b.xyz + b.w * a.xyz + cross(a.xyz, b.xyz);
    *q = normalize(make_quaternion(vector, a.w * b.w - dot(a.xyz, b.xyz)));
}

void BUILTIN rsQuaternionLoadRotateUnit(rs_quaternion *q, float angle, float x, float y, float z) {
    *q = make_quaternion((float3){x, y, z} * sinpi(angle / 360.0f), cospi(angle / 360.0f));
}

void BUILTIN rsQuaternionLoadRotate(rs_quaternion *q, float angle, float x, float y, float z) {
    float3 axis = normalize((float3){x, y, z});
    rsQuaternionLoadRotateUnit(q, angle, axis.x, axis.y, axis.z);
}

// Each column is a rotated basis vector.
void BUILTIN rsQuaternionGetMatrixUnit(rs_matrix4x4 *m, const rs_quaternion *q) {
    float3 v = q->xyz, twice = v + v;
    float3 square = twice * v, cross_terms = twice.yzx * v.zxy, w_terms = twice * q->w;
    *m = (rs_matrix4x4){{
        1 - (square.y + square.z), cross_terms.z + w_terms.z,         cross_terms.y - w_terms.y,         0,
        cross_terms.z - w_terms.z,         1 - (square.z + square.x), cross_terms.x + w_terms.x,         0,
        cross_terms.y + w_terms.y,         cross_terms.x - w_terms.x,         1 - (square.x + square.y), 0,
        0,                         0,                         0,                         1,
    }};
}

// Follows the shorter arc, from `start` or from its negation, which is the same rotation.
void BUILTIN rsQuaternionSlerp(rs_quaternion *q, const rs_quaternion *start, const rs_quaternion *stop,
                               float t) {
    rs_quaternion a = *start, b = *stop;
    float cosine = dot(a, b);
    float2 weights = {1.0f - t, t};
    // For closer quaternions, linear interpolation is accurate to the last bit.
    if (__fabs(cosine) < 0x1.fffffep-1f) {
        float angle = acospi(__fabs(cosine));
        weights = sinpi(weights * angle) / sinpi(angle);
    }
    rs_quaternion interpolated = (cosine < 0.0f ? -weights.x : weights.x) * a + weights.y * b;
    *q = t <= 0.0f ? a : t >= 1.0f ? b : interpolated;
}
