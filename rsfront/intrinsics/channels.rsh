// Macros that make a script generic over 1 to 4 channels. The host defines `SCALAR` and CHANNELS.

#define CONCAT_(a, b) a##b
#define CONCAT(a, b) CONCAT_(a, b)

#if CHANNELS == 1
#define CELL_OF(type) type
#define CHANNEL(cell, index) (cell)
#else
#define CELL_OF(type) CONCAT(type, CHANNELS)
#define CHANNEL(cell, index) (cell)[index]
#endif

#define GET(type) CONCAT(rsGetElementAt_, type)
#define SET(type) CONCAT(rsSetElementAt_, type)

// Converts a float to `SCALAR`: bytes are rounded to nearest and saturated, and floats are unchanged.
#define TO_SCALAR(value) CONCAT(TO_SCALAR_, SCALAR)(value)
#define TO_SCALAR_uchar(value) (uchar) clamp((value) + 0.5f, 0.0f, 255.0f)
#define TO_SCALAR_float(value) (value)
