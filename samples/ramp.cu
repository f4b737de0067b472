/// What each step along x adds.
__constant__ float slope = 1;

#pragma rsfront block_size(ramp, 128)

/// Adds a ramp to each row.
RS_KERNEL float ramp(float v, int x) { return fmaf(slope, x, v); }
