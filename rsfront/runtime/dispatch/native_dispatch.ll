; A Python callable that repeats a kernel's recorded launch on arguments of the same type, dtype and shape.
; It takes (inputs, out, x, y, z, ...), and forwards to `fallback` if a guard fails.
; The types mirror those in native_dispatch.py. Their comments give field indices, whereas @load_int and
; @load_pointer take word indices, in which an array field counts once per item.

%Argument = type {
  ptr, ptr,           ; 0, 1: the Python type, and the dtype
  i64, [4 x i64],     ; 2, 3: the rank, and the shape
  i64,                ; 4: the required NumPy flags
  i64,                ; 5: the offset of its base address in the state
  i64, i64,           ; 6, 7: its lowest address, and its extent in bytes
  i64,                ; 8: the offset of its first element from the lowest address
  i64,                ; 9: whether it is the output, or an input that may exactly alias the output
  [4 x i64],          ; 10: its strides, compared only if the flags do not require contiguity
  i64                 ; 11: whether the launch may write it
}
%Plan = type {
  ptr, i64, ptr,      ; 0, 1, 2: the epoch's address, its expected value, and the call depth's address
  ptr, ptr, ptr,      ; 3, 4, 5: Python callables: fallback, lock, unlock
  ptr, ptr,           ; 6, 7: Python callables: make_output (or null), raise_fault
  ptr, ptr, ptr, i64, ; 8, 9, 10, 11: the thread pool, the entry point, the state, the tile count
  ptr,                ; 12: the recorded per-launch part of the state
  i64, i64, i64,      ; 13, 14, 15: counts of inputs, of arguments (with the output), and of arrays (with bound ones)
  [5 x ptr],          ; 16: x, y, z, shape and user_data
  ptr,                ; 17: the guards, as (address, mask, expected value) triples, ending with a null address
  ptr,                ; 18: a Python callable: clear_faults
  [0 x %Argument]     ; 19
}
; The fields of a NumPy array, after the object's header.
%Array = type { [$header x i8], ptr, i32, ptr, ptr, ptr, ptr, i32 }

declare ptr @PyLong_AsVoidPtr(ptr)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i64 @PyTuple_Size(ptr)
declare i64 @PyList_Size(ptr)
declare ptr @PyObject_CallNoArgs(ptr)
declare ptr @PyObject_GetAttr(ptr, ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare i32 @PyObject_RichCompareBool(ptr, ptr, i32)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyErr_Occurred()
declare void @PyErr_Clear()
declare ptr @PyErr_GetRaisedException()
declare void @PyErr_SetRaisedException(ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)

; Process-specific addresses, stored after loading so that the object code can be cached.
@none = global ptr null
@tuple_type = global ptr null
@int_type = global ptr null
@array_type = global ptr null
@cells_name = global ptr null
@active_traces = global ptr null
@recorder = global ptr null
@trace_name = global ptr null
@run_tiles = global ptr null

define internal ptr @get_type(ptr %object) alwaysinline {
  %address = getelementptr i8, ptr %object, i64 $type_offset
  %type = load ptr, ptr %address
  ret ptr %type
}

define internal ptr @load_pointer(ptr %plan, i64 %field) alwaysinline {
  %address = getelementptr ptr, ptr %plan, i64 %field
  %value = load ptr, ptr %address
  ret ptr %value
}

define internal i64 @load_int(ptr %plan, i64 %field) alwaysinline {
  %address = getelementptr i64, ptr %plan, i64 %field
  %value = load i64, ptr %address
  ret i64 %value
}

; Equality alone is insufficient: (0.0, 4.0) equals (0, 4), but is a TypeError.
define internal i1 @is_int_or_int_tuple(ptr %option) {
start:
  %int_type = load ptr, ptr @int_type
  %tuple_type = load ptr, ptr @tuple_type
  %type = call ptr @get_type(ptr %option)
  %is_int = icmp eq ptr %type, %int_type
  %is_tuple = icmp eq ptr %type, %tuple_type
  br i1 %is_tuple, label %tuple, label %done
tuple:
  %count = call i64 @PyTuple_Size(ptr %option)
  br label %test
test:
  %index = phi i64 [0, %tuple], [%next, %loop]
  %next = add i64 %index, 1
  %has_next = icmp ult i64 %index, %count
  br i1 %has_next, label %loop, label %done
loop:
  %item = call ptr @PyTuple_GetItem(ptr %option, i64 %index)
  %item_type = call ptr @get_type(ptr %item)
  %is_item_int = icmp eq ptr %item_type, %int_type
  br i1 %is_item_int, label %test, label %done
done:
  %result = phi i1 [%is_int, %start], [true, %test], [false, %loop]
  ret i1 %result
}

; A tile count of 0 marks a short launch that runs no Python. It keeps the GIL in place of the instance's lock.
; A free-threaded build has no such plans.
define internal i1 @keeps_gil(ptr %plan) alwaysinline {
  %tiles = call i64 @load_int(ptr %plan, i64 11)
  %keeps_gil = icmp eq i64 %tiles, 0
  ret i1 %keeps_gil
}

define internal i1 @match_options(ptr %plan, ptr %args, i64 %count) {
start:
  br label %test
test:
  %index = phi i64 [2, %start], [%next, %loop], [%next, %compare]
  %next = add i64 %index, 1
  %has_next = icmp ult i64 %index, %count
  br i1 %has_next, label %loop, label %accept
loop:
  %actual = call ptr @load_pointer(ptr %args, i64 %index)
  %field = add i64 %index, 14
  %expected = call ptr @load_pointer(ptr %plan, i64 %field)
  %identical = icmp eq ptr %actual, %expected
  br i1 %identical, label %test, label %differs
differs:
  %is_comparable = call i1 @is_int_or_int_tuple(ptr %actual)
  br i1 %is_comparable, label %compare, label %reject
compare:
  %result = call i32 @PyObject_RichCompareBool(ptr %actual, ptr %expected, i32 2)
  %equal = icmp eq i32 %result, 1
  br i1 %equal, label %test, label %reject
accept:
  ret i1 true
reject:
  call void @PyErr_Clear()
  ret i1 false
}

; While rsfront.fuse is tracing on this thread, a launch must be recorded instead of run.
define internal i1 @is_not_tracing() {
start:
  %traces = load ptr, ptr @active_traces
  %count = call i64 @PyList_Size(ptr %traces)
  %is_empty = icmp eq i64 %count, 0
  br i1 %is_empty, label %accept, label %this_thread
accept:
  ret i1 true
this_thread:
  %recorder = load ptr, ptr @recorder
  %name = load ptr, ptr @trace_name
  %trace = call ptr @PyObject_GetAttr(ptr %recorder, ptr %name)
  call void @Py_DecRef(ptr %trace)
  %none = load ptr, ptr @none
  %is_none = icmp eq ptr %trace, %none
  ret i1 %is_none
}

; Compares the specialized globals and the bound arrays' metadata with their recorded values.
define internal i1 @check_guards(ptr %plan) {
start:
  %guards = call ptr @load_pointer(ptr %plan, i64 21)  ; the options take five words
  br label %test
test:
  %guard = phi ptr [%guards, %start], [%next, %loop]
  %next = getelementptr i64, ptr %guard, i64 3
  %address = load ptr, ptr %guard
  %is_end = icmp eq ptr %address, null
  br i1 %is_end, label %done, label %loop
loop:
  %word = load i64, ptr %address
  %mask = call i64 @load_int(ptr %guard, i64 1)
  %bits = and i64 %word, %mask
  %expected = call i64 @load_int(ptr %guard, i64 2)
  %same = icmp eq i64 %bits, %expected
  br i1 %same, label %test, label %done
done:
  ret i1 %is_end
}

; Returns whether %object matches %argument, and if so stores its address there.
define internal i1 @match_argument(ptr %argument, ptr %object) {
start:
  %array_type = load ptr, ptr @array_type
  %type = call ptr @get_type(ptr %object)
  %expected_type = call ptr @load_pointer(ptr %argument, i64 0)
  %same_type = icmp eq ptr %type, %expected_type
  br i1 %same_type, label %unwrap, label %reject
unwrap:
  %is_array = icmp eq ptr %type, %array_type
  br i1 %is_array, label %check, label %allocation
allocation:
  %name = load ptr, ptr @cells_name
  %cells = call ptr @PyObject_GetAttr(ptr %object, ptr %name)
  %failed = icmp eq ptr %cells, null
  br i1 %failed, label %reject, label %check_view
check_view:
  call void @Py_DecRef(ptr %cells)  ; the Allocation holds another reference
  %cells_type = call ptr @get_type(ptr %cells)
  %on_host = icmp eq ptr %cells_type, %array_type
  br i1 %on_host, label %check, label %reject
check:
  %array = phi ptr [%object, %unwrap], [%cells, %check_view]
  %fields = load %Array, ptr %array
  %dtype = extractvalue %Array %fields, 6
  %expected_dtype = call ptr @load_pointer(ptr %argument, i64 1)
  %same_dtype = icmp eq ptr %dtype, %expected_dtype
  %narrow_rank = extractvalue %Array %fields, 2
  %rank = zext i32 %narrow_rank to i64
  %expected_rank = call i64 @load_int(ptr %argument, i64 2)
  %same_rank = icmp eq i64 %rank, %expected_rank
  %narrow_flags = extractvalue %Array %fields, 7
  %flags = zext i32 %narrow_flags to i64
  %required_flags = call i64 @load_int(ptr %argument, i64 7)
  %present_flags = and i64 %flags, %required_flags
  %has_flags = icmp eq i64 %present_flags, %required_flags
  %same_kind = and i1 %same_dtype, %same_rank
  %matches = and i1 %same_kind, %has_flags
  %shape = extractvalue %Array %fields, 3
  %strides = extractvalue %Array %fields, 4
  %is_contiguous = trunc i64 %required_flags to i1
  br i1 %matches, label %test, label %reject
test:
  %axis = phi i64 [0, %check], [%next, %loop]
  %next = add i64 %axis, 1
  %has_next = icmp ult i64 %axis, %rank
  br i1 %has_next, label %loop, label %accept
loop:
  %size = call i64 @load_int(ptr %shape, i64 %axis)
  %field = add i64 %axis, 3
  %expected_size = call i64 @load_int(ptr %argument, i64 %field)
  %same_size = icmp eq i64 %size, %expected_size
  %stride = call i64 @load_int(ptr %strides, i64 %axis)
  %stride_field = add i64 %axis, 13
  %expected_stride = call i64 @load_int(ptr %argument, i64 %stride_field)
  %same_stride = icmp eq i64 %stride, %expected_stride
  %same_layout = or i1 %is_contiguous, %same_stride
  %same_axis = and i1 %same_size, %same_layout
  br i1 %same_axis, label %test, label %reject
accept:
  %first = extractvalue %Array %fields, 1
  %origin = call i64 @load_int(ptr %argument, i64 11)
  %negated_origin = sub i64 0, %origin
  %data = getelementptr i8, ptr %first, i64 %negated_origin
  %address_ptr = getelementptr %Argument, ptr %argument, i32 0, i32 6
  store ptr %data, ptr %address_ptr
  ret i1 true
reject:
  ret i1 false
}

define internal i1 @match_inputs(ptr %plan, ptr %inputs) {
start:
  %count = call i64 @load_int(ptr %plan, i64 13)
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %loop]
  %next = add i64 %index, 1
  %has_next = icmp ult i64 %index, %count
  br i1 %has_next, label %loop, label %accept
loop:
  %argument = getelementptr %Plan, ptr %plan, i32 0, i32 19, i64 %index
  %input = call ptr @PyTuple_GetItem(ptr %inputs, i64 %index)
  %matches = call i1 @match_argument(ptr %argument, ptr %input)
  br i1 %matches, label %test, label %reject
accept:
  ret i1 true
reject:
  ret i1 false
}

; Returns whether two arrays provably need no copy. Any other case falls back to launch/aliasing.py.
define internal i1 @are_independent(ptr %first, ptr %second) alwaysinline {
  %first_start = call i64 @load_int(ptr %first, i64 9)
  %first_size = call i64 @load_int(ptr %first, i64 10)
  %first_end = add i64 %first_start, %first_size
  %second_start = call i64 @load_int(ptr %second, i64 9)
  %second_size = call i64 @load_int(ptr %second, i64 10)
  %second_end = add i64 %second_start, %second_size
  %before = icmp ule i64 %first_end, %second_start
  %after = icmp uge i64 %first_start, %second_end
  %disjoint = or i1 %before, %after
  %first_written = call i64 @load_int(ptr %first, i64 17)
  %second_written = call i64 @load_int(ptr %second, i64 17)
  %written = or i64 %first_written, %second_written
  %only_read = icmp eq i64 %written, 0
  %same_start = icmp eq i64 %first_start, %second_start
  %same_size = icmp eq i64 %first_size, %second_size
  %same = and i1 %same_start, %same_size
  %first_may_be_output = call i64 @load_int(ptr %first, i64 12)
  %second_may_be_output = call i64 @load_int(ptr %second, i64 12)
  %both_may_be_output = and i64 %first_may_be_output, %second_may_be_output
  %is_pointwise = trunc i64 %both_may_be_output to i1
  %in_place = and i1 %same, %is_pointwise
  %is_safe_overlap = or i1 %only_read, %in_place
  %independent = or i1 %disjoint, %is_safe_overlap
  ret i1 %independent
}

; Tests each argument against the later arguments and the bound arrays, whose addresses are guarded.
define internal i1 @are_all_independent(ptr %plan) {
start:
  %argument_count = call i64 @load_int(ptr %plan, i64 14)
  %count = call i64 @load_int(ptr %plan, i64 15)
  br label %outer
outer:
  %index = phi i64 [0, %start], [%next, %inner]
  %next = add i64 %index, 1
  %argument = getelementptr %Plan, ptr %plan, i32 0, i32 19, i64 %index
  %has_argument = icmp ult i64 %index, %argument_count
  br i1 %has_argument, label %inner, label %accept
inner:
  %other_index = phi i64 [%next, %outer], [%other_next, %loop]
  %other_next = add i64 %other_index, 1
  %has_other = icmp ult i64 %other_index, %count
  br i1 %has_other, label %loop, label %outer
loop:
  %other = getelementptr %Plan, ptr %plan, i32 0, i32 19, i64 %other_index
  %independent = call i1 @are_independent(ptr %argument, ptr %other)
  br i1 %independent, label %inner, label %reject
accept:
  ret i1 true
reject:
  ret i1 false
}

; Returns whether a tile failed.
define internal i32 @run_plan(ptr %plan) {
start:
  %state = call ptr @load_pointer(ptr %plan, i64 10)
  %recorded_state = call ptr @load_pointer(ptr %plan, i64 12)
  call void @llvm.memcpy.p0.p0.i64(ptr %state, ptr %recorded_state, i64 $launch_state_size, i1 false)
  %count = call i64 @load_int(ptr %plan, i64 14)
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %loop]
  %next = add i64 %index, 1
  %has_next = icmp ult i64 %index, %count
  br i1 %has_next, label %loop, label %run
loop:
  %argument = getelementptr %Plan, ptr %plan, i32 0, i32 19, i64 %index
  %offset = call i64 @load_int(ptr %argument, i64 8)
  %address = call i64 @load_int(ptr %argument, i64 9)
  %row = getelementptr i8, ptr %state, i64 %offset
  store i64 %address, ptr %row
  br label %test
run:
  %pool = call ptr @load_pointer(ptr %plan, i64 8)
  %entry = call ptr @load_pointer(ptr %plan, i64 9)
  %wide_tiles = call i64 @load_int(ptr %plan, i64 11)
  %tiles = trunc i64 %wide_tiles to i32
  %run_tiles = load ptr, ptr @run_tiles
  %keeps_gil = call i1 @keeps_gil(ptr %plan)
  br i1 %keeps_gil, label %keep_gil, label %release_gil
keep_gil:
  %failed_with_gil = call i32 %run_tiles(ptr %pool, ptr %entry, ptr %state, i32 1)
  ret i32 %failed_with_gil
release_gil:
  %thread = call ptr @PyEval_SaveThread()
  %failed = call i32 %run_tiles(ptr %pool, ptr %entry, ptr %state, i32 %tiles)
  call void @PyEval_RestoreThread(ptr %thread)
  ret i32 %failed
}

define internal ptr @call_plan_function(ptr %plan, i64 %field) alwaysinline {
  %callable = call ptr @load_pointer(ptr %plan, i64 %field)
  %result = call ptr @PyObject_CallNoArgs(ptr %callable)
  ret ptr %result
}

; Requires the lock, or the GIL for a plan that keeps it. Returns the output; null if a guard failed; 1 if a fault
; is recorded; or 2 if Python code that it called raised an exception, such as KeyboardInterrupt.
define internal ptr @try_launch(ptr %plan, ptr %args, i64 %count) {
start:
  %none = load ptr, ptr @none
  %epoch_ptr = call ptr @load_pointer(ptr %plan, i64 0)
  %epoch = load i64, ptr %epoch_ptr
  %expected_epoch = call i64 @load_int(ptr %plan, i64 1)
  %current = icmp eq i64 %epoch, %expected_epoch
  %depth_ptr = call ptr @load_pointer(ptr %plan, i64 2)
  %depth = load i64, ptr %depth_ptr
  %idle = icmp eq i64 %depth, 0
  %ready = and i1 %current, %idle
  br i1 %ready, label %tracing, label %guard_failed
tracing:
  %not_tracing = call i1 @is_not_tracing()
  br i1 %not_tracing, label %guards, label %guard_failed
guards:
  %unchanged = call i1 @check_guards(ptr %plan)
  br i1 %unchanged, label %options, label %guard_failed
options:
  %same = call i1 @match_options(ptr %plan, ptr %args, i64 %count)
  br i1 %same, label %inputs, label %guard_failed
inputs:
  %tuple = call ptr @load_pointer(ptr %args, i64 0)
  %inputs_match = call i1 @match_inputs(ptr %plan, ptr %tuple)
  br i1 %inputs_match, label %output, label %guard_failed
output:
  %out_argument = call ptr @load_pointer(ptr %args, i64 1)
  %is_absent = icmp eq ptr %out_argument, %none
  %make_output = call ptr @load_pointer(ptr %plan, i64 6)
  %was_absent = icmp ne ptr %make_output, null
  %same_presence = icmp eq i1 %is_absent, %was_absent
  %input_count = call i64 @load_int(ptr %plan, i64 13)
  %argument_count = call i64 @load_int(ptr %plan, i64 14)
  %is_void = icmp eq i64 %input_count, %argument_count
  br i1 %is_void, label %reuse, label %check_presence
check_presence:
  br i1 %same_presence, label %select_output, label %guard_failed
select_output:
  br i1 %is_absent, label %allocate, label %reuse
allocate:
  %new_output = call ptr @PyObject_CallNoArgs(ptr %make_output)
  %allocation_failed = icmp eq ptr %new_output, null
  br i1 %allocation_failed, label %guard_failed, label %have_output
reuse:
  call void @Py_IncRef(ptr %out_argument)
  br label %have_output
have_output:
  %out = phi ptr [%new_output, %allocate], [%out_argument, %reuse]
  br i1 %is_void, label %aliasing, label %check
check:
  %output_argument = getelementptr %Plan, ptr %plan, i32 0, i32 19, i64 %input_count
  %output_matches = call i1 @match_argument(ptr %output_argument, ptr %out)
  br i1 %output_matches, label %aliasing, label %release_output
aliasing:
  %independent = call i1 @are_all_independent(ptr %plan)
  br i1 %independent, label %run, label %release_output
run:
  store i64 1, ptr %depth_ptr
  %failed = call i32 @run_plan(ptr %plan)
  store i64 0, ptr %depth_ptr
  %succeeded = icmp eq i32 %failed, 0
  br i1 %succeeded, label %done, label %fault
done:
  ret ptr %out
fault:
  call void @Py_DecRef(ptr %out)
  ret ptr inttoptr (i64 1 to ptr)
release_output:
  call void @Py_DecRef(ptr %out)
  br label %guard_failed
guard_failed:
  %error = call ptr @PyErr_Occurred()
  %raised = icmp ne ptr %error, null
  %result = select i1 %raised, ptr inttoptr (i64 2 to ptr), ptr null
  ret ptr %result
}

; Preserves the current exception. Also clears the fault records, in case `raise_fault` was interrupted.
define internal void @unlock_after_exception(ptr %plan) cold noinline {
  %exception = call ptr @PyErr_GetRaisedException()
  %cleared = call ptr @call_plan_function(ptr %plan, i64 22)
  call void @Py_DecRef(ptr %cleared)
  %unlocked = call ptr @call_plan_function(ptr %plan, i64 5)
  call void @Py_DecRef(ptr %unlocked)
  call void @PyErr_SetRaisedException(ptr %exception)
  ret void
}

define ptr @dispatch_launch(ptr %self, ptr %args, i64 %count) {
start:
  %plan = call ptr @PyLong_AsVoidPtr(ptr %self)
  %keeps_gil = call i1 @keeps_gil(ptr %plan)
  br i1 %keeps_gil, label %try_unlocked, label %lock
try_unlocked:
  %unlocked_out = call ptr @try_launch(ptr %plan, ptr %args, i64 %count)
  %unlocked_outcome = ptrtoint ptr %unlocked_out to i64
  switch i64 %unlocked_outcome, label %unlocked_done [i64 0, label %fallback  i64 1, label %lock_to_fault  i64 2, label %propagate]
unlocked_done:
  ret ptr %unlocked_out
lock_to_fault:
  %locked_late = call ptr @call_plan_function(ptr %plan, i64 4)
  call void @Py_DecRef(ptr %locked_late)
  %interrupted_late = icmp eq ptr %locked_late, null
  br i1 %interrupted_late, label %propagate, label %fault
lock:
  %locked = call ptr @call_plan_function(ptr %plan, i64 4)
  call void @Py_DecRef(ptr %locked)
  %interrupted = icmp eq ptr %locked, null
  br i1 %interrupted, label %propagate, label %try_locked
propagate:
  ret ptr null
try_locked:
  %out = call ptr @try_launch(ptr %plan, ptr %args, i64 %count)
  %outcome = ptrtoint ptr %out to i64
  switch i64 %outcome, label %unlock [i64 1, label %fault  i64 2, label %raised]
fault:
  %null_result = call ptr @call_plan_function(ptr %plan, i64 7)  ; it always raises
  br label %raised
raised:
  call void @unlock_after_exception(ptr %plan)
  ret ptr null
unlock:
  %unlocked = call ptr @call_plan_function(ptr %plan, i64 5)
  call void @Py_DecRef(ptr %unlocked)
  %guard_failed = icmp eq ptr %out, null
  br i1 %guard_failed, label %fallback, label %done
done:
  ret ptr %out
fallback:
  %callable = call ptr @load_pointer(ptr %plan, i64 3)
  %result = call ptr @PyObject_Vectorcall(ptr %callable, ptr %args, i64 %count, ptr null)
  ret ptr %result
}
