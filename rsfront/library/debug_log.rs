// rsDebug, printf and messages. Work items append tokens to one log, which the runtime sorts and formats.
#include "runtime.rsh"

typedef struct {
    uint tokens, lines, lost_messages, padding;
    struct {
        long work_item, value, tag;
    } list[];
} Log;

#define LOG ((Log *)OBJECT(__abi("LOG")))

// Returns false if the log is full. Later tokens then fail too, and the runtime drops the incomplete line.
static bool append_token(long tag, long value) {
    uint capacity = __abi("MAX_LOG_TOKENS");
    uint index = LOG->tokens < capacity ? rsAtomicInc(&LOG->tokens) : capacity;
    if (index >= capacity) return false;
    LOG->list[index].work_item = __thread_word("cell");
    LOG->list[index].value = value;
    LOG->list[index].tag = tag;
    return true;
}

// A negative `size` means that `bytes` is NUL-terminated.
static void append_bytes(const uchar *bytes, long size) {
    long word = 0, count = 0;
    for (;; count++) {
        bool ended = size < 0 ? !bytes[count] : count == size;
        if (count && (ended || count % 8 == 0)) {
            append_token(__abi("bytes"), word);
            word = 0;
        }
        if (ended) break;
        word |= (long)bytes[count] << 8 * (count & 7);
    }
    append_token(__abi("text"), count);
}

static void end_line(long tag, long value) {
    rsAtomicInc(&LOG->lines);
    append_token(tag, value);
    __service("flush");
}

// The runtime already has the string literals, so each needs a single token and no loop.
void BUILTIN __log(const char *text) {
    if (__is_literal(text) && text[0]) append_token(__abi("literal"), (long)text);
    else append_bytes((const uchar *)text, -1);
}

void BUILTIN __log(const void *pointer) { append_token(__abi("pointer"), (long)pointer); }
void BUILTIN __log(int v) { append_token(__abi("signed"), v); }
void BUILTIN __log(long v) { append_token(__abi("signed"), v); }
void BUILTIN __log(uint v) { append_token(__abi("unsigned"), v); }
void BUILTIN __log(ulong v) { append_token(__abi("unsigned"), v); }
void BUILTIN __log(float v) { append_token(__abi("float"), __bits((double)v)); }
void BUILTIN __log(double v) { append_token(__abi("double"), __bits(v)); }
void BUILTIN __log_printf(void) { end_line(__abi("printf"), 0); }

// The last token of a debug line holds the number of values per row.
#define DEFINE_DEBUG_VECTOR(T, Logged, width)                \
    void BUILTIN rsDebug(const char *label, T##width v) {    \
        __log(label);                                        \
        for (int i = 0; i < width; i++) __log((Logged)v[i]); \
        end_line(__abi("debug"), width);                     \
    }

#define DEFINE_DEBUG(T, Logged)                    \
    void BUILTIN rsDebug(const char *label, T v) { \
        __log(label);                              \
        __log((Logged)v);                          \
        end_line(__abi("debug"), 1);               \
    }                                              \
    DEFINE_DEBUG_VECTOR(T, Logged, 2) DEFINE_DEBUG_VECTOR(T, Logged, 3) DEFINE_DEBUG_VECTOR(T, Logged, 4)

DEFINE_DEBUG(char, int)
DEFINE_DEBUG(uchar, int)
DEFINE_DEBUG(short, int)
DEFINE_DEBUG(ushort, int)
DEFINE_DEBUG(int, int)
DEFINE_DEBUG(uint, uint)
DEFINE_DEBUG(long, long)
DEFINE_DEBUG(ulong, ulong)
DEFINE_DEBUG(half, float)
DEFINE_DEBUG(float, float)
DEFINE_DEBUG(double, double)

#define DEFINE_DEBUG_SCALARS(T)                                                                 \
    void BUILTIN rsDebug(const char *label, T a, T b) { rsDebug(label, (T##2){a, b}); }         \
    void BUILTIN rsDebug(const char *label, T a, T b, T c) { rsDebug(label, (T##3){a, b, c}); } \
    void BUILTIN rsDebug(const char *label, T a, T b, T c, T d) { rsDebug(label, (T##4){a, b, c, d}); }

DEFINE_DEBUG_SCALARS(float)
DEFINE_DEBUG_SCALARS(double)

void BUILTIN rsDebug(const char *label, const void *pointer) {
    __log(label);
    __log(pointer);
    end_line(__abi("debug"), 1);
}

#define DEFINE_DEBUG_MATRIX(M, order)                                                       \
    void BUILTIN rsDebug(const char *label, const M *m) {                                   \
        __log(label);                                                                       \
        for (int i = 0; i < order * order; i++) __log(m->m[i % order * order + i / order]); \
        end_line(__abi("debug"), order);                                                    \
    }

DEFINE_DEBUG_MATRIX(rs_matrix2x2, 2)
DEFINE_DEBUG_MATRIX(rs_matrix3x3, 3)
DEFINE_DEBUG_MATRIX(rs_matrix4x4, 4)

// Host code delivers a message immediately. A kernel's messages are queued in the log until the launch ends.
bool BUILTIN rsSendToClient(int id, const void *data, uint size) {
    if (__service("send", id, data, size)) return true;
    append_bytes(data, size);
    return append_token(__abi("message"), id);
}

bool BUILTIN rsSendToClient(int id) { return rsSendToClient(id, NULL, 0); }

void BUILTIN rsSendToClientBlocking(int id, const void *data, uint size) {
    if (!rsSendToClient(id, data, size)) rsAtomicInc(&LOG->lost_messages);
}

void BUILTIN rsSendToClientBlocking(int id) { rsSendToClientBlocking(id, NULL, 0); }
