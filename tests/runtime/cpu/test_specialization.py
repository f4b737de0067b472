"""After a time threshold, a kernel is specialized for the values of its specializable globals."""

from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

import rsfront
from rsfront.abi.variant_key import VariantKey
from rsfront.backends.cpu import target
from rsfront.driver import codegen
from rsfront.ir.nodes import LoopKind
from rsfront.ir.opcodes import Opcode
from rsfront.runtime.script import specialization_policy

SOURCE = """#pragma version(1)
rs_allocation grey;
int radius, lift, rounds = 3;
bool negate;
uchar RS_KERNEL blur(int x) {
    int sum = 0, last = rsAllocationGetDimX(grey) - 1;
    for (int i = -radius; i <= radius; i++) sum += rsGetElementAt_uchar(grey, clamp(x + i, 0, last));
    int mean = sum / (2 * radius + 1) + lift;
    return negate ? -mean : mean;
}
int RS_KERNEL search(uchar in) {
    int step = 0;
    while (step < rounds && step * step < in) step++;
    return step + lift;
}
int RS_KERNEL noise() { return negate ? rsRand(1 << 30) : 0; }
void widen() { radius++; }
"""
GRAY = np.random.default_rng(0).integers(0, 256, 500, np.uint8)


@pytest.fixture
def instance(tmp_path):
    # The comment makes it a distinct program, with no recorded launch times.
    (tmp_path / "blur.rs").write_text(f"{SOURCE}// {tmp_path}")
    script = rsfront.load(tmp_path / "blur.rs", "cpu")
    script.grey = GRAY
    return script


def compute_blur(radius, lift=0, negate=False):
    sums = np.convolve(np.pad(GRAY.astype(int), radius, "edge"), np.ones(2 * radius + 1, int), "valid")
    return ((sums // (2 * radius + 1) + lift) * (-1 if negate else 1)).astype(np.uint8)


def list_variants(instance):
    return [
        key for profile in instance._instance_.program.launch_profiles.values() for key in profile.variants
    ]


def test_specializing_control_flow_globals_removes_loop(instance):
    module, avx2 = instance._instance_.program.get_module(), target.NAMED_TARGETS["avx2"]
    offsets = {each.name: each.offset for each in instance._instance_.interface.statics}
    specializable = codegen.emit_for_cpu(
        module, VariantKey("kernel", instance.blur.slot), avx2
    ).code.specializable_offsets
    assert specializable == [*range(offsets["radius"], offsets["radius"] + 4), offsets["negate"]]
    assert not codegen.emit_for_cpu(
        module, VariantKey("kernel", instance.search.slot), avx2
    ).code.specializable_offsets
    key = VariantKey(
        "kernel", instance.blur.slot, specialized_values=tuple(zip(specializable, [2, 0, 0, 0, 1]))
    )
    entry = codegen.emit_for_cpu(module, key, avx2).entry
    body = entry.body.find_loops(LoopKind.INTERIOR)[0].regions[0]
    opcodes = [op.opcode for op in body.walk()]
    assert opcodes.count(Opcode.READ) == 5
    assert not {Opcode.LOOP, Opcode.SELECT, Opcode.IF} & set(opcodes)


def test_cached_variant_sees_changed_globals(instance, monkeypatch):
    monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", 0)
    out = np.zeros_like(GRAY)

    def check_blur(*values):
        for _ in range(4):
            np.testing.assert_array_equal(instance.blur(out=out), compute_blur(*values))

    instance.radius = 1
    check_blur(1)
    instance.lift = 5
    check_blur(1, 5)
    for radius in (2, 3):
        instance.widen()
        check_blur(radius, 5)
    instance.radius, instance.negate = 259, True  # its low byte is unchanged
    check_blur(259, 5, True)
    assert len(list_variants(instance)) == 4


def test_variant_without_random_calls_advances_seed(instance, tmp_path, monkeypatch):
    def draw_numbers(threshold, earlier):
        monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", threshold)
        script = rsfront.load(tmp_path / "blur.rs", "cpu", seed=1)
        for script.negate in [earlier] * 4 + [True]:
            numbers = script.noise(shape=3)
        return numbers.tolist()

    assert (
        draw_numbers(1e9, earlier=True) == draw_numbers(1e9, earlier=False) == draw_numbers(0, earlier=False)
    )


def test_values_past_variant_limit_run_unspecialized(instance, monkeypatch):
    monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", 0)
    monkeypatch.setattr(specialization_policy, "MAX_VARIANTS", 2)
    for radius in [*range(6), 0, 5, 1]:
        instance.radius = radius
        np.testing.assert_array_equal(instance.blur(shape=500), compute_blur(radius))
    assert len(list_variants(instance)) == 2


def test_kernel_is_specialized_after_time_threshold(instance, monkeypatch):
    monkeypatch.setattr(specialization_policy, "THRESHOLD_SECONDS", 2.5)
    monkeypatch.setattr("rsfront.runtime.cpu.specialization.perf_counter", count().__next__)
    monkeypatch.setattr("rsfront.runtime.script.program.time", SimpleNamespace(perf_counter=float))
    instance.radius = 2
    for launch in range(6):
        np.testing.assert_array_equal(instance.blur(shape=500), compute_blur(2))
        assert len(list_variants(instance)) == (launch >= 3)


def test_changing_global_limits_specialization_count():
    """Ten minutes at 60 frames a second, with a different radius from each frame to the next."""
    profile = specialization_policy.LaunchProfile()
    for frame in range(36_000):
        if not profile.select_variant(key := ((0, frame % 25),)):
            profile.record_time(key, 1 / 60)
        if frame == 250:
            assert not profile.variants
    assert 0 < len(profile.variants) <= specialization_policy.MAX_VARIANTS


def test_short_launches_are_not_timed():
    profile = specialization_policy.LaunchProfile()
    assert profile.is_worth_timing(specialization_policy.MIN_TIMED_SECONDS)
    assert not profile.is_worth_timing(specialization_policy.MIN_TIMED_SECONDS / 2)
