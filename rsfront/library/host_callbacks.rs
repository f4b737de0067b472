// Builtins that call back into the host: script launches, range copies and clocks.
#include "runtime.rsh"

static void launch_script(rs_script s, rs_allocation in, rs_allocation out, const void *data,
                   const rs_script_call_t *options) {
    __service("launch_script", s, in, out, data, options);
}

#define SCRIPT_IN_OUT rs_script s, rs_allocation in, rs_allocation out
void BUILTIN rsForEach(SCRIPT_IN_OUT) { launch_script(s, in, out, NULL, NULL); }
void BUILTIN rsForEach(SCRIPT_IN_OUT, const void *data) { launch_script(s, in, out, data, NULL); }
void BUILTIN rsForEach(SCRIPT_IN_OUT, const void *data, const rs_script_call_t *options) {
    launch_script(s, in, out, data, options);
}
// Android forwards the pointer and ignores `size`, so scripts that pass a wrong size still work.
void BUILTIN rsForEach(SCRIPT_IN_OUT, const void *data, size_t size) { launch_script(s, in, out, data, NULL); }
void BUILTIN rsForEach(SCRIPT_IN_OUT, const void *data, size_t size, const rs_script_call_t *options) {
    launch_script(s, in, out, data, options);
}

void BUILTIN rsAllocationCopy1DRange(rs_allocation dst, uint32_t dst_x, uint32_t dst_level, uint32_t count,
                                     rs_allocation src, uint32_t src_x, uint32_t src_level) {
    __service("copy_range", 1, count, 1, dst, dst_x, 0, dst_level, 0, src, src_x, 0, src_level, 0);
}

void BUILTIN rsAllocationCopy2DRange(rs_allocation dst, uint32_t dst_x, uint32_t dst_y, uint32_t dst_level,
                                     rs_allocation_cubemap_face dst_face, uint32_t width, uint32_t height,
                                     rs_allocation src, uint32_t src_x, uint32_t src_y, uint32_t src_level,
                                     rs_allocation_cubemap_face src_face) {
    __service("copy_range", 2, width, height, dst, dst_x, dst_y, dst_level, dst_face, src, src_x, src_y,
              src_level, src_face);
}

enum { CALENDAR_SECONDS, UPTIME, DELTA_TIME };

int64_t BUILTIN rsUptimeNanos(void) { return __service("clock", UPTIME); }
int64_t BUILTIN rsUptimeMillis(void) { return rsUptimeNanos() / 1000000; }
float BUILTIN rsGetDt(void) { return __service("clock", DELTA_TIME) * 1e-9; }

rs_time_t BUILTIN rsTime(rs_time_t *timer) {
    rs_time_t now = __service("clock", CALENDAR_SECONDS);
    if (timer) *timer = now;
    return now;
}

rs_tm *BUILTIN rsLocaltime(rs_tm *local, const rs_time_t *timer) {
    if (!local) return NULL;
    rs_time_t seconds = *timer;
    for (int i = 0; i < sizeof *local / sizeof(int); i++) ((int *)local)[i] = __service("local_time", seconds, i);
    return local;
}
