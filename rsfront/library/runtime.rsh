// The library's interface to the compiler and runtime. The string arguments are names from abi/layouts.py.
#include "primitives.rsh"

long BUILTIN __field(const char *name, rs_allocation);  // from the object table
long BUILTIN __launch(const char *name);
long BUILTIN __thread_word(const char *name);
void BUILTIN __set_thread_word(const char *name, long);
long BUILTIN __abi(const char *name);
void BUILTIN __expect(const char *fault, bool);
bool BUILTIN __is_literal(const char *);  // whether it points into a string literal
int BUILTIN __likely(int value, int constant);  // returns `value`, with a hint that it equals `constant`
long __service(const char *name, ...);

// A handle as a pointer to the start of its object, and a pointer as the handle of the object it is in.
const void *BUILTIN __object(rs_allocation);
const void *BUILTIN __object(rs_element);
const void *BUILTIN __object(rs_type);
const void *BUILTIN __object(rs_sampler);
const void *BUILTIN __object(rs_script);
rs_allocation BUILTIN __object(const void *);

// The address of the object at index `number` of the object table.
#define OBJECT(number) ((const long *)((long)(number) << __abi("OFFSET_BITS")))

typedef struct {
    int element, array_size, offset, name, name_size;
} SubElement;

typedef struct {
    int data_type, kind, vector_size, size, count;
    SubElement fields[];
} Element;

typedef struct {
    int minification, magnification, wrap_s, wrap_t;
    float anisotropy;
} Sampler;

static long check_field(rs_allocation a, long value) {
    __expect("null", __object(a));
    return value;
}
#define FIELD(a, name) check_field(a, __field(name, a))
