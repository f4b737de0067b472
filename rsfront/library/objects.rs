// Handles, and queries of allocations, elements and samplers.
#include "runtime.rsh"

#define DEFINE_HANDLE_BUILTINS(H)                                                 \
    bool BUILTIN rsIsObject(H h) { return __object(h); }                          \
    void BUILTIN rsSetObject(H *destination, H source) { *destination = source; } \
    void BUILTIN rsClearObject(H *h) { H null; *h = null; }

DEFINE_HANDLE_BUILTINS(rs_allocation)
DEFINE_HANDLE_BUILTINS(rs_element)
DEFINE_HANDLE_BUILTINS(rs_type)
DEFINE_HANDLE_BUILTINS(rs_sampler)
DEFINE_HANDLE_BUILTINS(rs_script)

rs_allocation BUILTIN rsGetAllocation(const void *p) { return __object(p); }

uint32_t BUILTIN rsAllocationGetDimX(rs_allocation a) { return FIELD(a, "x"); }
uint32_t BUILTIN rsAllocationGetDimY(rs_allocation a) { return FIELD(a, "y"); }
uint32_t BUILTIN rsAllocationGetDimZ(rs_allocation a) { return FIELD(a, "z"); }
uint32_t BUILTIN rsAllocationGetDimLOD(rs_allocation a) { return FIELD(a, "levels") > 1; }
uint32_t BUILTIN rsAllocationGetDimFaces(rs_allocation a) { return FIELD(a, "faces"); }

// There are no surfaces to exchange buffers with, so these only check that the handle is not null.
void BUILTIN rsAllocationIoSend(rs_allocation a) { FIELD(a, "x"); }
void BUILTIN rsAllocationIoReceive(rs_allocation a) { FIELD(a, "x"); }

static rs_element to_element(int number) {
    rs_element e;
    e.p = OBJECT(number);
    return e;
}

rs_element BUILTIN rsAllocationGetElement(rs_allocation a) { return to_element(__field("element", a)); }

// As on Android, a query of a null element or sampler returns a default value.
#define MEMBER(T, handle, member, fallback) \
    (__object(handle) ? ((const T *)__object(handle))->member : fallback)

rs_data_type BUILTIN rsElementGetDataType(rs_element e) { return MEMBER(Element, e, data_type, RS_TYPE_INVALID); }
rs_data_kind BUILTIN rsElementGetDataKind(rs_element e) { return MEMBER(Element, e, kind, RS_KIND_INVALID); }
uint32_t BUILTIN rsElementGetVectorSize(rs_element e) { return MEMBER(Element, e, vector_size, 0); }
uint32_t BUILTIN rsElementGetBytesSize(rs_element e) { return MEMBER(Element, e, size, 0); }
uint32_t BUILTIN rsElementGetSubElementCount(rs_element e) { return MEMBER(Element, e, count, 0); }

#define CHILD(e, i, member) \
    (i < MEMBER(Element, e, count, 0) ? ((const Element *)__object(e))->fields[i].member : 0)

rs_element BUILTIN rsElementGetSubElement(rs_element e, uint32_t i) { return to_element(CHILD(e, i, element)); }
uint32_t BUILTIN rsElementGetSubElementArraySize(rs_element e, uint32_t i) { return CHILD(e, i, array_size); }
uint32_t BUILTIN rsElementGetSubElementOffsetBytes(rs_element e, uint32_t i) { return CHILD(e, i, offset); }
uint32_t BUILTIN rsElementGetSubElementNameLength(rs_element e, uint32_t i) { return CHILD(e, i, name_size); }

// Returns the number of characters written, excluding the NUL.
uint32_t BUILTIN rsElementGetSubElementName(rs_element e, uint32_t i, char *name, uint32_t capacity) {
    uint32_t size = CHILD(e, i, name_size);
    if (!size || !capacity || !name) return 0;
    const char *text = (const char *)__object(e) + CHILD(e, i, name);
    uint32_t length = min(size, capacity) - 1;
    for (uint32_t index = 0; index < length; index++) name[index] = text[index];
    name[length] = 0;
    return length;
}

#define SAMPLER_VALUE(s, member) MEMBER(Sampler, s, member, RS_SAMPLER_INVALID)

rs_sampler_value BUILTIN rsSamplerGetMinification(rs_sampler s) { return SAMPLER_VALUE(s, minification); }
rs_sampler_value BUILTIN rsSamplerGetMagnification(rs_sampler s) { return SAMPLER_VALUE(s, magnification); }
rs_sampler_value BUILTIN rsSamplerGetWrapS(rs_sampler s) { return SAMPLER_VALUE(s, wrap_s); }
rs_sampler_value BUILTIN rsSamplerGetWrapT(rs_sampler s) { return SAMPLER_VALUE(s, wrap_t); }
float BUILTIN rsSamplerGetAnisotropy(rs_sampler s) { return MEMBER(Sampler, s, anisotropy, 0.0f); }
