"""Accesses that bypass a placeholder: a second name for an argument, and calls into `.cu` files."""

import functools
import types

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rsfront

SOURCE = """
float gain = 2;
rs_allocation source;
float RS_KERNEL scale(float in) { return in * gain; }
"""
CU_SOURCE = """
__device__ float addend = 1;
__device__ float *target;
__global__ void add(float *values) { values[threadIdx.x] += addend; }
__global__ void add_to_target() { target[threadIdx.x] += addend; }
__global__ void overloaded(float *values) { values[threadIdx.x] += 1; }
__global__ void overloaded(int *values) {}
template <class T> __global__ void generic(T *values) { values[threadIdx.x] += 1; }
"""
VALUES = np.float32([1, 2, 3, 4])
module_array = None


def create_method(array):
    class Holder:
        def get_array(self):
            return self.array

    holder = Holder()
    holder.array = array
    return holder.get_array


def create_global_getter(array):
    global module_array
    module_array = array
    return lambda: module_array


def create_attribute_getter(array):
    namespace = types.SimpleNamespace(arrays={"key": [array]})
    return lambda: namespace.arrays["key"][0]


def create_large_container_getter(array):
    items = [array, *([index] for index in range(3000))]
    return lambda: items[0]


GETTER_FACTORIES = [
    lambda array: lambda: array,
    lambda array: lambda default=array: default,
    lambda array: functools.partial(lambda item: item, array),
    create_method,
    create_global_getter,
    create_attribute_getter,
    create_large_container_getter,
]


@pytest.mark.parametrize("create_array", [np.array, rsfront.Allocation])
@pytest.mark.parametrize("create_getter", GETTER_FACTORIES)
def test_second_name_reads_what_a_kernel_wrote_to_an_argument(load_script, create_array, create_getter):
    instance, array = load_script(SOURCE), create_array(VALUES)
    get_array = create_getter(array)

    @rsfront.fuse
    def fused(out):
        instance.scale(out, out=out)
        return np.array(get_array())

    assert_array_equal(fused(array), VALUES * 2)


@pytest.mark.parametrize("create_array", [np.array, rsfront.Allocation])
def test_second_name_cannot_modify_an_argument_that_a_pending_step_reads(load_script, create_array):
    instance, array = load_script(SOURCE), create_array(VALUES)

    @rsfront.fuse
    def fused(values):
        result = instance.scale(values)
        array[0] = 9
        return result

    with pytest.raises(rsfront.TraceError, match="cannot modify an array after"):
        fused(array)


def test_arguments_that_overlap_a_closure_array_escape_transitively(load_script):
    instance, array = load_script(SOURCE), VALUES.copy()
    head = array[:2]

    @rsfront.fuse
    def fused(middle, tail):
        instance.scale(tail, out=tail)
        return head.tolist(), middle.tolist()

    assert fused(array[1:3], array[2:]) == ([1, 2], [2, 6])


def test_global_that_is_bound_to_an_argument_returns_a_placeholder(load_script):
    instance, array = load_script(SOURCE), VALUES.copy()
    instance.source = array
    with pytest.raises(rsfront.TraceError, match="cannot read the cells"):
        rsfront.fuse(lambda out: (instance.scale(out, out=out), np.array(instance.source)))(array)


@pytest.mark.parametrize("name", ["add", "overloaded", "instantiation", "add_to_target"])
def test_cu_launch_runs_after_the_pending_steps(cuda, write_source, name):
    instance = rsfront.load(write_source(f"#pragma version(1)\n{SOURCE}", "test.rs"), "cuda")
    cu_instance = rsfront.load(write_source(CU_SOURCE), "cuda")
    kernel = cu_instance.generic["float"] if name == "instantiation" else getattr(cu_instance, name)

    @rsfront.fuse
    def fused(values):
        before = instance.scale(values)
        instance.scale(values, out=values)
        if name == "add_to_target":
            kernel(grid=1, block=4)
        else:
            kernel(values, grid=1, block=4)
        return before, instance.scale(values)

    for _ in range(3):
        array = cu_instance.target = rsfront.Allocation(VALUES)
        assert "not fused, because it is CUDA C++" in fused.explain(array)
        assert_array_equal(fused(array), [VALUES * 2, (VALUES * 2 + 1) * 2])


def test_cu_variable_can_be_read_and_assigned_while_tracing(cuda, write_source):
    cu_instance = rsfront.load(write_source(CU_SOURCE), "cuda")

    @rsfront.fuse
    def fused(values):
        cu_instance.addend += 4
        cu_instance.target = values
        cu_instance.add_to_target(grid=1, block=4)
        return values

    assert_array_equal(fused(rsfront.Allocation(VALUES)), VALUES + 5)
