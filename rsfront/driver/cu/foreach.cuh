// Calls a foreach function from its wrapper kernel. A cell is passed as words that hold `Size` bytes each.
namespace __rs {

typedef unsigned long long Word;

template <int First, int Size> struct Cell {
  template <class T> static __device__ __forceinline__ T unpack(const Word *words) {
    alignas(T) unsigned char bytes[sizeof(T)];
#pragma unroll
    for (int i = 0; i < sizeof(T) / Size; i++) memcpy(bytes + i * Size, words + First + i, Size);
    return *reinterpret_cast<T *>(bytes);
  }

  template <class T> static __device__ __forceinline__ void pack(Word *words, const T &value) {
#pragma unroll
    for (int i = 0; i < sizeof(T) / Size; i++) memcpy(words + First + i, (const char *)&value + i * Size, Size);
  }
};

template <int First> struct Context {
  unsigned dims[3];

  template <class T> __device__ operator const T *() const { return reinterpret_cast<const T *>(dims); }

  template <class T> static __device__ __forceinline__ Context unpack(const Word *words) {
    return {{unsigned(words[First]), unsigned(words[First + 1]), unsigned(words[First + 2])}};
  }
};

template <class Output, class... Inputs> struct Call {
  template <class R, class... A> static __device__ __forceinline__ void run(Word *words, R (*function)(A...)) {
    Output::pack(words, function(Inputs::template unpack<A>(words)...));
  }

  template <class... A> static __device__ __forceinline__ void run(Word *words, void (*function)(A...)) {
    function(Inputs::template unpack<A>(words)...);
  }
};

__device__ __forceinline__ void visit(Word *words);

}  // namespace __rs
