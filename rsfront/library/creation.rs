// Creation of elements, types and allocations. Invalid arguments return a null handle.
#include "runtime.rsh"

#define UNSPECIFIED -1
#define RETURN_NEW_HANDLE(H, ...) \
    H handle; handle.p = (const long *)__service(__VA_ARGS__); return handle

rs_element BUILTIN rsCreateElement(rs_data_type type) {
    RETURN_NEW_HANDLE(rs_element, "create_element", type, UNSPECIFIED, UNSPECIFIED);
}

rs_element BUILTIN rsCreateVectorElement(rs_data_type type, uint32_t width) {
    RETURN_NEW_HANDLE(rs_element, "create_element", type, UNSPECIFIED, width);
}

rs_element BUILTIN rsCreatePixelElement(rs_data_type type, rs_data_kind kind) {
    RETURN_NEW_HANDLE(rs_element, "create_element", type, kind, UNSPECIFIED);
}

rs_type BUILTIN rsCreateType(rs_element e, uint32_t x, uint32_t y, uint32_t z, bool mipmaps, bool faces,
                             rs_yuv_format yuv) {
    RETURN_NEW_HANDLE(rs_type, "create_type", e, x, y, z, mipmaps, faces, yuv);
}

rs_type BUILTIN rsCreateType(rs_element e, uint32_t x, uint32_t y, uint32_t z) {
    return rsCreateType(e, x, y, z, false, false, RS_YUV_NONE);
}
rs_type BUILTIN rsCreateType(rs_element e, uint32_t x, uint32_t y) { return rsCreateType(e, x, y, 0); }
rs_type BUILTIN rsCreateType(rs_element e, uint32_t x) { return rsCreateType(e, x, 0, 0); }

rs_allocation BUILTIN rsCreateAllocation(rs_type type, uint32_t usage) {
    RETURN_NEW_HANDLE(rs_allocation, "create_allocation", type, usage);
}

rs_allocation BUILTIN rsCreateAllocation(rs_type type) {
    return rsCreateAllocation(type, RS_ALLOCATION_USAGE_SCRIPT);
}

#define DEFINE_CREATE_ALLOCATION(T, element)                                           \
    rs_allocation BUILTIN rsCreateAllocation_##T(uint32_t x, uint32_t y, uint32_t z) { \
        return rsCreateAllocation(rsCreateType(element, x, y, z));                     \
    }                                                                                  \
    rs_allocation BUILTIN rsCreateAllocation_##T(uint32_t x, uint32_t y) {             \
        return rsCreateAllocation_##T(x, y, 0);                                        \
    }                                                                                  \
    rs_allocation BUILTIN rsCreateAllocation_##T(uint32_t x) { return rsCreateAllocation_##T(x, 0, 0); }

#define DEFINE_ALL_WIDTHS(T, type)                                 \
    DEFINE_CREATE_ALLOCATION(T, rsCreateElement(type))             \
    DEFINE_CREATE_ALLOCATION(T##2, rsCreateVectorElement(type, 2)) \
    DEFINE_CREATE_ALLOCATION(T##3, rsCreateVectorElement(type, 3)) \
    DEFINE_CREATE_ALLOCATION(T##4, rsCreateVectorElement(type, 4))

DEFINE_ALL_WIDTHS(half, RS_TYPE_FLOAT_16)
DEFINE_ALL_WIDTHS(float, RS_TYPE_FLOAT_32)
DEFINE_ALL_WIDTHS(double, RS_TYPE_FLOAT_64)
DEFINE_ALL_WIDTHS(char, RS_TYPE_SIGNED_8)
DEFINE_ALL_WIDTHS(short, RS_TYPE_SIGNED_16)
DEFINE_ALL_WIDTHS(int, RS_TYPE_SIGNED_32)
DEFINE_ALL_WIDTHS(long, RS_TYPE_SIGNED_64)
DEFINE_ALL_WIDTHS(uchar, RS_TYPE_UNSIGNED_8)
DEFINE_ALL_WIDTHS(ushort, RS_TYPE_UNSIGNED_16)
DEFINE_ALL_WIDTHS(uint, RS_TYPE_UNSIGNED_32)
DEFINE_ALL_WIDTHS(ulong, RS_TYPE_UNSIGNED_64)
