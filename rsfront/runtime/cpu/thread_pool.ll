; Work-stealing scheduler for the tiles of one launch. Only signals.ll acquires the GIL.
;
; Each thread owns a fixed range of tiles, so that consecutive launches find the same data in its cache. When its
; range is empty, it steals from the others. A range is one atomic word: the end in the high half, and the next tile
; in the low half. A thread that has claimed a tile may read the entry point and state, which do not change until
; every tile is counted as complete.

%Pool = type {
  i64, [7 x i64],                ; 0: the calling thread's tile range
  i32, [15 x i32],               ; 2: the count of completed tiles
  ptr, ptr,                      ; 4, 5: the entry point and its state
  i32, i32,                      ; 6, 7: whether a launch is using the pool, and the worker count
  ptr, ptr                       ; 8, 9: the workers, and a permanently held lock for timed waits
}
; The pool, the lock to sleep on, the thread index, the sleeping flag, and the tile range.
%Worker = type { ptr, ptr, i32, i32, i64, [4 x i64] }

declare i32 @PyThread_acquire_lock_timed(ptr, i64, i32)
declare void @PyThread_release_lock(ptr)
$declare_pause

; Skips the tiles after one that failed, so that the reported fault is the first in work item order.
define internal void @run_tile(ptr %entry, ptr %state, i32 %tile, i32 %worker) {
  %is_first = icmp eq i32 %tile, 0
  br i1 %is_first, label %test, label %poll
poll:
  %stopped = call i1 @poll_signals(ptr %state)
  br label %test
test:
  %failed_ptr = getelementptr i8, ptr %state, i64 $failed_tile
  %failed = load atomic i32, ptr %failed_ptr monotonic, align 4
  %is_before_failure = icmp ult i32 %tile, %failed
  br i1 %is_before_failure, label %run, label %done
run:
  %status = call i32 %entry(ptr %state, i32 %tile, i32 %worker)
  %succeeded = icmp eq i32 %status, 0
  br i1 %succeeded, label %done, label %fail
fail:
  %previous = atomicrmw umin ptr %failed_ptr, i32 %tile seq_cst
  br label %done
done:
  ret void
}

define internal i1 @is_nonempty(i64 %range) alwaysinline {
  %end = lshr i64 %range, 32
  %next = and i64 %range, 4294967295
  %is_nonempty = icmp ult i64 %next, %end
  ret i1 %is_nonempty
}

define internal i1 @has_tiles(ptr %range_ptr) alwaysinline {
  %range = load atomic i64, ptr %range_ptr seq_cst, align 8
  %is_nonempty = call i1 @is_nonempty(i64 %range)
  ret i1 %is_nonempty
}

; The caller is thread 0.
define internal ptr @get_range_ptr(ptr %pool, i32 %thread) alwaysinline {
  %workers_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 8
  %workers = load ptr, ptr %workers_ptr
  %index = sub i32 %thread, 1
  %range_ptr = getelementptr %Worker, ptr %workers, i32 %index, i32 4
  %is_caller = icmp eq i32 %thread, 0
  %result = select i1 %is_caller, ptr %pool, ptr %range_ptr
  ret ptr %result
}

define internal i32 @get_thread_count(ptr %pool) alwaysinline {
  %count_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %count = load i32, ptr %count_ptr
  %thread_count = add i32 %count, 1
  ret i32 %thread_count
}

define internal void @process_tiles(ptr %pool, i32 %worker) {
start:
  %completed_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %entry_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %state_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 5
  %thread_count = call i32 @get_thread_count(ptr %pool)
  br label %select_victim
select_victim:
  %step = phi i32 [0, %start], [%next_step, %next_victim]
  %unwrapped = add i32 %worker, %step
  %victim = urem i32 %unwrapped, %thread_count
  %range_ptr = call ptr @get_range_ptr(ptr %pool, i32 %victim)
  br label %check
check:
  %has_tiles = call i1 @has_tiles(ptr %range_ptr)
  br i1 %has_tiles, label %claim, label %next_victim
claim:
  %range = atomicrmw add ptr %range_ptr, i64 1 seq_cst
  %is_nonempty = call i1 @is_nonempty(i64 %range)
  br i1 %is_nonempty, label %run, label %next_victim
run:
  %tile = trunc i64 %range to i32
  %entry = load ptr, ptr %entry_ptr
  %state = load ptr, ptr %state_ptr
  call void @run_tile(ptr %entry, ptr %state, i32 %tile, i32 %worker)
  %completed = atomicrmw add ptr %completed_ptr, i32 1 seq_cst
  br label %check
next_victim:
  %next_step = add i32 %step, 1
  %has_next = icmp ult i32 %next_step, %thread_count
  br i1 %has_next, label %select_victim, label %finish
finish:
  ret void
}

; A worker's main loop. It spins before it sleeps, since another launch often follows immediately.
define void @run_worker(ptr %self) {
start:
  %pool = load ptr, ptr %self
  %lock_ptr = getelementptr %Worker, ptr %self, i32 0, i32 1
  %lock = load ptr, ptr %lock_ptr
  %thread_index_ptr = getelementptr %Worker, ptr %self, i32 0, i32 2
  %thread_index = load i32, ptr %thread_index_ptr
  %sleeping_ptr = getelementptr %Worker, ptr %self, i32 0, i32 3
  %range_ptr = getelementptr %Worker, ptr %self, i32 0, i32 4
  br label %check
check:
  %spin_count = phi i32 [0, %start], [0, %run], [%next_spin_count, %spin], [0, %cancel], [0, %sleep]
  %has_tiles = call i1 @has_tiles(ptr %range_ptr)
  br i1 %has_tiles, label %run, label %spin
run:
  call void @process_tiles(ptr %pool, i32 %thread_index)
  br label %check
spin:
  $pause
  %next_spin_count = add i32 %spin_count, 1
  %below_spin_limit = icmp ult i32 %next_spin_count, $max_spins
  br i1 %below_spin_limit, label %check, label %prepare_sleep
prepare_sleep:
  store atomic i32 1, ptr %sleeping_ptr seq_cst, align 4
  %has_late_tiles = call i1 @has_tiles(ptr %range_ptr)
  br i1 %has_late_tiles, label %cancel, label %sleep
cancel:
  ; If a caller has already cleared the flag, it is releasing the lock, which must be acquired again.
  %was_set = atomicrmw xchg ptr %sleeping_ptr, i32 0 seq_cst
  %is_canceled = icmp eq i32 %was_set, 1
  br i1 %is_canceled, label %check, label %sleep
sleep:
  %woken = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 -1, i32 0)
  br label %check
}

; Splits the tiles into equal ranges, one per participating thread, and wakes the sleeping participants.
define internal void @distribute_tiles(ptr %pool, i32 %tile_count) {
start:
  %thread_count = call i32 @get_thread_count(ptr %pool)
  %has_fewer_tiles = icmp ult i32 %tile_count, %thread_count
  %participant_count = select i1 %has_fewer_tiles, i32 %tile_count, i32 %thread_count
  %wide_tiles = zext i32 %tile_count to i64
  %wide_participant_count = zext i32 %participant_count to i64
  %workers_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 8
  %workers = load ptr, ptr %workers_ptr
  br label %loop
loop:
  %thread = phi i32 [0, %start], [%next, %test]
  %first = phi i64 [0, %start], [%end, %test]
  %next = add i32 %thread, 1
  %wide_next = zext i32 %next to i64
  %scaled = mul i64 %wide_tiles, %wide_next
  %end = udiv i64 %scaled, %wide_participant_count
  %high = shl i64 %end, 32
  %range = or i64 %high, %first
  %range_ptr = call ptr @get_range_ptr(ptr %pool, i32 %thread)
  store atomic i64 %range, ptr %range_ptr seq_cst, align 8
  %is_caller = icmp eq i32 %thread, 0
  br i1 %is_caller, label %test, label %wake
wake:
  %index = sub i32 %thread, 1
  %sleeping_ptr = getelementptr %Worker, ptr %workers, i32 %index, i32 3
  %was_set = atomicrmw xchg ptr %sleeping_ptr, i32 0 seq_cst
  %was_sleeping = icmp eq i32 %was_set, 1
  br i1 %was_sleeping, label %release, label %test
release:
  %lock_ptr = getelementptr %Worker, ptr %workers, i32 %index, i32 1
  %lock = load ptr, ptr %lock_ptr
  call void @PyThread_release_lock(ptr %lock)
  br label %test
test:
  %has_next = icmp ult i32 %next, %participant_count
  br i1 %has_next, label %loop, label %finish
finish:
  ret void
}

define internal void @run_parallel(ptr %pool, ptr %entry, ptr %state, i32 %tile_count) {
start:
  %completed_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 2
  store i32 0, ptr %completed_ptr
  %entry_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 4
  store ptr %entry, ptr %entry_ptr
  %state_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 5
  store ptr %state, ptr %state_ptr
  call void @distribute_tiles(ptr %pool, i32 %tile_count)
  call void @process_tiles(ptr %pool, i32 0)
  br label %check
check:
  %spin_count = phi i32 [0, %start], [%next_spin_count, %spin], [%next_spin_count, %timed_wait]
  %completed = load atomic i32, ptr %completed_ptr acquire, align 4
  %is_complete = icmp eq i32 %completed, %tile_count
  br i1 %is_complete, label %finish, label %spin
spin:
  $pause
  %next_spin_count = add i32 %spin_count, 1
  %below_spin_limit = icmp ult i32 %next_spin_count, $max_spins
  br i1 %below_spin_limit, label %check, label %timed_wait
timed_wait:
  ; Yields the core, which an unfinished worker may be waiting for.
  %lock_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 9
  %lock = load ptr, ptr %lock_ptr
  %wait_status = call i32 @PyThread_acquire_lock_timed(ptr %lock, i64 20, i32 0)
  %stopped = call i1 @poll_signals(ptr %state)
  br label %check
finish:
  ret void
}

; Returns whether a tile failed. If another thread's launch is using the pool, runs every tile on the caller.
define i32 @run_tiles(ptr %pool, ptr %entry, ptr %state, i32 %tile_count) {
start:
  %failed_ptr = getelementptr i8, ptr %state, i64 $failed_tile
  store i32 -1, ptr %failed_ptr
  %busy_ptr = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %is_single_tile = icmp eq i32 %tile_count, 1
  br i1 %is_single_tile, label %serial, label %claim
claim:
  %was_busy = atomicrmw xchg ptr %busy_ptr, i32 1 acquire
  %has_pool = icmp eq i32 %was_busy, 0
  br i1 %has_pool, label %parallel, label %serial
parallel:
  call void @run_parallel(ptr %pool, ptr %entry, ptr %state, i32 %tile_count)
  store atomic i32 0, ptr %busy_ptr release, align 4
  br label %finish
serial:
  %tile = phi i32 [0, %start], [0, %claim], [%next, %serial]
  call void @run_tile(ptr %entry, ptr %state, i32 %tile, i32 0)
  %next = add i32 %tile, 1
  %has_next = icmp ult i32 %next, %tile_count
  br i1 %has_next, label %serial, label %finish
finish:
  %failed_tile = load i32, ptr %failed_ptr
  %has_failed = icmp ne i32 %failed_tile, -1
  %status = zext i1 %has_failed to i32
  ret i32 %status
}
