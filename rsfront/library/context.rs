// Queries of rs_kernel_context. A launch never spans array dimensions, mipmap levels or faces.
#include "runtime.rsh"

uint32_t BUILTIN rsGetDimX(rs_kernel_context context) { return __launch("dim_x"); }
uint32_t BUILTIN rsGetDimY(rs_kernel_context context) { return __launch("dim_y"); }
uint32_t BUILTIN rsGetDimZ(rs_kernel_context context) { return __launch("dim_z"); }
uint32_t BUILTIN rsGetDimLod(rs_kernel_context context) { return 0; }
uint32_t BUILTIN rsGetLod(rs_kernel_context context) { return 0; }
bool BUILTIN rsGetDimHasFaces(rs_kernel_context context) { return false; }
rs_allocation_cubemap_face BUILTIN rsGetFace(rs_kernel_context context) { return 0; }
uint32_t BUILTIN rsGetArray0(rs_kernel_context context) { return 0; }
uint32_t BUILTIN rsGetDimArray0(rs_kernel_context context) { return 0; }
uint32_t BUILTIN rsGetArray1(rs_kernel_context context) { return 0; }
uint32_t BUILTIN rsGetDimArray1(rs_kernel_context context) { return 0; }
uint32_t BUILTIN rsGetArray2(rs_kernel_context context) { return 0; }
uint32_t BUILTIN rsGetDimArray2(rs_kernel_context context) { return 0; }
uint32_t BUILTIN rsGetArray3(rs_kernel_context context) { return 0; }
uint32_t BUILTIN rsGetDimArray3(rs_kernel_context context) { return 0; }
