; Runs Python's signal handlers during a long launch, and stops the launch if one of them raises.

declare i64 @PyThread_get_thread_ident()
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare i32 @PyErr_CheckSignals()
declare ptr @PyErr_GetRaisedException()
declare void @PyErr_SetRaisedException(ptr)
declare i32 @timespec_get(ptr, i32)

@main_thread = global i64 0  ; Python runs signal handlers only on this thread
@last_poll_tick = internal global i64 0

; Acquiring the GIL may block on another thread, so polling is limited to ten times a second.
define internal i1 @is_poll_due() {
start:
  %time = alloca [2 x i64]
  %time_base = call i32 @timespec_get(ptr %time, i32 1)
  %seconds = load i64, ptr %time
  %nanoseconds_ptr = getelementptr i64, ptr %time, i64 1
  %nanoseconds = load i32, ptr %nanoseconds_ptr
  %second_ticks = mul i64 %seconds, 10
  %fraction_ticks = udiv i32 %nanoseconds, 100000000
  %wide_fraction_ticks = zext i32 %fraction_ticks to i64
  %tick = add i64 %second_ticks, %wide_fraction_ticks
  %last_tick = load i64, ptr @last_poll_tick
  store i64 %tick, ptr @last_poll_tick
  %is_due = icmp ne i64 %tick, %last_tick
  ret i1 %is_due
}

; Returns whether the launch has been stopped. Any thread of the launch may call it.
define internal i1 @poll_signals(ptr %state) noinline {
start:
  %phase_ptr = getelementptr i8, ptr %state, i64 $phase
  %phase = load atomic i32, ptr %phase_ptr monotonic, align 4
  %stopped = icmp eq i32 %phase, $stopped
  br i1 %stopped, label %stop, label %check_thread
check_thread:
  %thread_id = call i64 @PyThread_get_thread_ident()
  %main = load i64, ptr @main_thread
  %is_main = icmp eq i64 %thread_id, %main
  br i1 %is_main, label %check_time, label %resume
check_time:
  %is_due = call i1 @is_poll_due()
  br i1 %is_due, label %run_handlers, label %resume
run_handlers:
  %gil = call i32 @PyGILState_Ensure()
  store atomic i32 $in_handler, ptr %phase_ptr monotonic, align 4
  %status = call i32 @PyErr_CheckSignals()
  %raised = icmp ne i32 %status, 0
  %next_phase = select i1 %raised, i32 $stopped, i32 0
  store atomic i32 %next_phase, ptr %phase_ptr monotonic, align 4
  %exception = call ptr @PyErr_GetRaisedException()
  %exception_ptr = getelementptr i8, ptr %state, i64 $raised
  store ptr %exception, ptr %exception_ptr
  call void @PyGILState_Release(i32 %gil)
  br i1 %raised, label %stop, label %resume
stop:
  %failed_ptr = getelementptr i8, ptr %state, i64 $failed_tile
  store atomic i32 0, ptr %failed_ptr seq_cst, align 4
  ret i1 true
resume:
  ret i1 false
}

; Called by script code. It preserves every register, so that a loop that polls needs no spills.
define $saving_convention i1 @poll_preserving_registers(ptr %state) $saving_attributes {
  %stopped = call i1 @poll_signals(ptr %state)
  ret i1 %stopped
}

; Raises the exception that stopped the launch, if there is one. The caller holds the GIL.
define void @raise_signal_exception(ptr %state) {
  %exception_ptr = getelementptr i8, ptr %state, i64 $raised
  %exception = load ptr, ptr %exception_ptr
  store ptr null, ptr %exception_ptr
  call void @PyErr_SetRaisedException(ptr %exception)
  ret void
}
