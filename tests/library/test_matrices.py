"""The matrix and quaternion builtins, against NumPy's linear algebra and their effect on points."""

import re

import numpy as np
import pytest

import rsfront
from rsfront.language import builtins

# A case is C that changes `m`. It starts with the matrices m and n, whose cells also fill the smaller
# m2, n2, m3 and n3, the vectors p and q, and u and w, which are those vectors at unit length.
KERNEL = """
#pragma version(1)
#define STORE(cells, count) for (int i = 0; i < count; i++) m.m[i] = cells[i]
#define FILL(small, from, count) for (int i = 0; i < count; i++) small.m[i] = from.m[i]
typedef struct Cells { float values[16]; } Cells;
Cells RS_KERNEL apply(Cells first, Cells second, float4 p, float4 q, uint32_t y) {
    rs_matrix4x4 m, n;
    rs_matrix3x3 m3, n3;
    rs_matrix2x2 m2, n2;
    for (int i = 0; i < 16; i++) { m.m[i] = first.values[i]; n.m[i] = second.values[i]; }
    FILL(m3, m, 9); FILL(n3, n, 9); FILL(m2, m, 4); FILL(n2, n, 4);
    float4 u = normalize(p), w = normalize(q);
    switch (y) { CASES }
    for (int i = 0; i < 16; i++) first.values[i] = m.m[i];
    return first;
}
"""
SAMPLE_COUNT = 20


class MatrixOperands:
    def __init__(self, rng):
        self.elements = rng.uniform(-1, 1, (2, 16)).astype(np.float32)
        self.p, self.q = rng.uniform(-1, 1, (2, 4)).astype(np.float32).astype(float)
        self.u, self.w = normalize_vector(self.p), normalize_vector(self.q)

    def get_m(self, size=4):
        return self.elements[0, : size * size].reshape(size, size).T.astype(float)

    def get_n(self, size=4):
        return self.elements[1, : size * size].reshape(size, size).T.astype(float)


def normalize_vector(v):
    return v / np.linalg.norm(v)


def pad_to_4x4(matrix):
    result = np.eye(4)
    result[: len(matrix), : len(matrix)] = matrix
    return result


def make_translation(offset):
    result = np.eye(4)
    result[:3, 3] = offset[:3]
    return result


def make_rotation(degrees, axis):
    """The exponential of the matrix that takes a cross product with the axis."""
    values, vectors = np.linalg.eig(np.cross(np.eye(3), normalize_vector(axis[:3])) * np.radians(degrees))
    return pad_to_4x4((vectors * np.exp(values) @ np.linalg.inv(vectors)).real)


def make_quaternion(degrees, axis):
    return np.append(
        normalize_vector(axis[:3]) * np.sin(np.radians(degrees / 2)), np.cos(np.radians(degrees / 2))
    )


def multiply_quaternions(a, b):
    x, y, z, w = a
    return np.array([[w, -z, y, x], [z, w, -x, y], [-y, x, w, z], [-x, -y, -z, w]]) @ b


def compute_slerp(a, b, t):
    a = a * np.sign(a @ b)
    angle = t * np.arccos(a @ b)
    return a * np.cos(angle) + normalize_vector(b - a * (a @ b)) * np.sin(angle)


def make_projection(left, right, bottom, top, near, far, perspective):
    """The matrix that maps the corners of the view to those of the cube from -1 to 1."""
    views, cubes = [], []
    for x, y, z in np.ndindex(2, 2, 2):
        depth = (near, far)[z]
        scale, w = (depth / near, depth) if perspective else (1, 1)
        views.append([(left, right)[x] * scale, (bottom, top)[y] * scale, -depth, 1])
        cubes.append(w * np.array([2 * x - 1, 2 * y - 1, 2 * z - 1, 1]))
    return np.linalg.lstsq(np.array(views), np.array(cubes))[0].T


def extract_planes(matrix):
    """Left, right, top, bottom, near and far: the faces of the cube, transformed back by the matrix."""
    faces = np.array([[1, 0, 0], [-1, 0, 0], [0, -1, 0], [0, 1, 0], [0, 0, 1], [0, 0, -1]])
    planes = np.hstack([faces, np.ones((6, 1))]) @ matrix
    return planes / np.linalg.norm(planes[:, :3], axis=1, keepdims=True)


def make_cases_for_size(size):
    m, n = (f"{name}{size if size < 4 else ''}" for name in "mn")
    changes = {
        f"rsMatrixLoadIdentity(&{m})": lambda g: np.eye(size),
        f"rsMatrixLoad(&{m}, &{n})": lambda g: g.get_n(size),
        f"rsMatrixLoad(&{m}, second.values)": lambda g: g.get_n(size),
        f"rsMatrixTranspose(&{m})": lambda g: g.get_m(size).T,
        f"rsMatrixMultiply(&{m}, &{n})": lambda g: g.get_m(size) @ g.get_n(size),
        f"rsMatrixMultiply(&{m}, &{m})": lambda g: g.get_m(size) @ g.get_m(size),
        f"rsMatrixLoadMultiply(&{m}, &{n}, &{m})": lambda g: g.get_n(size) @ g.get_m(size),
        f"rsMatrixSet(&{m}, 0, 1, rsMatrixGet(&{n}, 1, 0))": lambda g: [
            g.get_m(size)[0, 0],
            g.get_n(size)[0, 1],
        ],
    }
    cases = {f"{code}; STORE({m}.m, {size * size})": value for code, value in changes.items()}
    for width in range(2, size + 1):
        code = f"float{size} r = rsMatrixMultiply(&{m}, p.{'xyzw'[:width]}); STORE(r, {size})"
        cases[code] = lambda g, width=width: g.get_m(size) @ np.append(g.p[:width], [0, 0, 0, 1][width:size])
    return cases


PLANES = "float4 f[6]; rsExtractFrustumPlanes(&m, f, f + 1, f + 2, f + 3, f + 4, f + 5)"
MATRICES = {
    **make_cases_for_size(2),
    **make_cases_for_size(3),
    **make_cases_for_size(4),
    "rsMatrixLoad(&m, &n2)": lambda g: pad_to_4x4(g.get_n(2)),
    "rsMatrixLoad(&m, &n3)": lambda g: pad_to_4x4(g.get_n(3)),
    "rsMatrixInverse(&m)": lambda g: np.linalg.inv(g.get_m()),
    "rsMatrixInverseTranspose(&m)": lambda g: np.linalg.inv(g.get_m()).T,
    "rsMatrixLoadScale(&m, 1e-4f, 1e-4f, 1e-4f); m.m[1] = rsMatrixInverse(&m)": lambda g: [1e4, 1],
    "for (int i = 0; i < 4; i++) m.m[12 + i] = 0.3f * m.m[i]; m.m[0] = rsMatrixInverse(&m)": lambda g: [
        0,
        *g.elements[0, 1:12],
    ],
}
TRANSFORMS = {
    "rsMatrixLoadScale(&m, p.x, p.y, p.z)": lambda g: pad_to_4x4(np.diag(g.p[:3])),
    "rsMatrixScale(&m, p.x, p.y, p.z)": lambda g: g.get_m() @ pad_to_4x4(np.diag(g.p[:3])),
    "rsMatrixLoadTranslate(&m, p.x, p.y, p.z)": lambda g: make_translation(g.p),
    "rsMatrixTranslate(&m, p.x, p.y, p.z)": lambda g: g.get_m() @ make_translation(g.p),
    "rsMatrixLoadRotate(&m, 90, 0, 0, 1)": lambda g: pad_to_4x4([[0, -1], [1, 0]]),
    "rsMatrixLoadRotate(&m, 400 * p.w, p.x, p.y, p.z)": lambda g: make_rotation(400 * g.p[3], g.p),
    "rsMatrixRotate(&m, 400 * p.w, p.x, p.y, p.z)": lambda g: g.get_m() @ make_rotation(400 * g.p[3], g.p),
    "rsMatrixLoadOrtho(&m, p.x, 2, p.y, 3, 0.5f, 9)": lambda g: make_projection(
        g.p[0], 2, g.p[1], 3, 0.5, 9, False
    ),
    "rsMatrixLoadFrustum(&m, p.x, 2, p.y, 3, 2, 9)": lambda g: make_projection(
        g.p[0], 2, g.p[1], 3, 2, 9, True
    ),
    "rsMatrixLoadPerspective(&m, 120, 2, 1, 9)": lambda g: make_projection(
        *np.sqrt(3) * np.array([-2, 2, -1, 1]), 1, 9, True
    ),
    f"{PLANES}; for (int i = 0; i < 16; i++) m.m[i] = f[i / 4][i % 4]": lambda g: (
        extract_planes(g.get_m())[:4].T
    ),
    f"{PLANES}; for (int i = 0; i < 8; i++) m.m[i] = f[4 + i / 4][i % 4]": lambda g: (
        extract_planes(g.get_m())[4:].T
    ),
    f"{PLANES}; p.w += 1; m.m[0] = rsIsSphereInFrustum(&p, f, f + 1, f + 2, f + 3, f + 4, f + 5)": lambda g: (
        (extract_planes(g.get_m()) @ np.append(g.p[:3], 1)).min() >= -(g.p[3] + 1)
    ),
}
QUATERNIONS = {
    f"{code}; STORE(p, 4)": value
    for code, value in {
        "rsQuaternionSet(&p, 1, 2, 3, 4)": lambda g: [2, 3, 4, 1],
        "rsQuaternionSet(&p, &q)": lambda g: g.q,
        "rsQuaternionAdd(&p, &q)": lambda g: g.p + g.q,
        "rsQuaternionConjugate(&p)": lambda g: g.p * [-1, -1, -1, 1],
        "rsQuaternionNormalize(&p)": lambda g: g.u,
        "p.x = rsQuaternionDot(&p, &q)": lambda g: g.p @ g.q,
        "rsQuaternionMultiply(&p, q.x)": lambda g: g.p * g.q[0],
        "rsQuaternionMultiply(&p, &q)": lambda g: multiply_quaternions(g.u, g.w),
        "rsQuaternionMultiply(&p, &p)": lambda g: multiply_quaternions(g.u, g.u),
        "rsQuaternionLoadRotate(&p, 400 * q.w, q.x, q.y, q.z)": lambda g: make_quaternion(400 * g.q[3], g.q),
        "rsQuaternionLoadRotateUnit(&p, 50, 0.6f, 0, 0.8f)": lambda g: make_quaternion(
            50, np.array([3, 0, 4])
        ),
        "p = u; rsQuaternionSlerp(&p, &p, &w, 0.3f)": lambda g: compute_slerp(g.u, g.w, 0.3),
        "rsQuaternionSlerp(&p, &u, &u, 0.3f)": lambda g: g.u,
        "rsQuaternionSlerp(&p, &u, &w, q.x < 0 ? -1 : 2)": lambda g: g.u if g.q[0] < 0 else g.w,
    }.items()
} | {
    "rsQuaternionGetMatrixUnit(&m, &u)": lambda g: make_rotation(2 * np.degrees(np.arccos(g.u[3])), g.u),
}


@pytest.mark.parametrize(
    "cases", [MATRICES, TRANSFORMS, QUATERNIONS], ids=["matrix", "transform", "quaternion"]
)
def test_results_match_numpy(cases, device, tmp_path):
    path = tmp_path / "cases.rs"
    lines = [f"case {row}: {{ {code}; break; }}\n" for row, code in enumerate(cases)]
    path.write_text(KERNEL.replace("CASES", "".join(lines)))
    script = rsfront.load(path, device=device)

    rng = np.random.default_rng(0)
    samples = [MatrixOperands(rng) for _ in range(SAMPLE_COUNT)]
    matrices = np.zeros((2, len(cases), SAMPLE_COUNT), script.Cells)
    matrices["values"] = np.stack([sample.elements for sample in samples], axis=1)[:, None]
    vectors = np.zeros((2, len(cases), SAMPLE_COUNT, 4), np.float32)
    vectors[:] = np.stack([[sample.p, sample.q] for sample in samples], axis=1)[:, None]
    results = script.apply(*matrices, *vectors)["values"]

    for (code, value), row in zip(cases.items(), results):
        expected = np.array([np.ravel(value(sample), order="F") for sample in samples], float)
        np.testing.assert_allclose(row[:, : expected.shape[1]], expected, rtol=3e-6, atol=3e-6, err_msg=code)


def test_every_function_has_a_case():
    called = set(re.findall(r"rs[A-Z]\w+", " ".join([*MATRICES, *TRANSFORMS, *QUATERNIONS])))
    assert called == {
        overload.name for group in ("matrix", "quaternion") for overload in builtins.list_all_overloads(group)
    }


def test_old_api_levels_multiply_non_const_matrix(device, tmp_path):
    path = tmp_path / "old.rs"
    path.write_text("""
        #pragma version(1)
        #pragma rs java_package_name(old)
        void root(const float4 *in, float4 *out) {
            rs_matrix4x4 m4;
            rs_matrix3x3 m3;
            rs_matrix2x2 m2;
            rsMatrixLoadTranslate(&m4, 1, 2, 3);
            rsMatrixLoadIdentity(&m3);
            rsMatrixLoadIdentity(&m2);
            *out = rsMatrixMultiply(&m4, *in) + rsMatrixMultiply(&m4, in->xyz);
            *out += rsMatrixMultiply(&m4, in->xy);
            out->xyz += rsMatrixMultiply(&m3, in->xyz) + rsMatrixMultiply(&m3, in->xy);
            out->xy += rsMatrixMultiply(&m2, in->xy);
        }
    """)
    script = rsfront.load(path, device=device, target_api=13)
    assert script.root(np.array([[10, 20, 30, 0]], np.float32)).tolist() == [[62, 124, 96, 2]]
