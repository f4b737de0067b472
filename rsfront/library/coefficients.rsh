// Written by tools/fit_coefficients.py; do not edit.

// NAME is the nearest value. NAME_1 + NAME_2 + ... is closer, and each part is positive.
#define PI 3.1415927f
#define PI_1 3.1415925f
#define PI_2 1.5099579e-07f
#define PI_3 1.0780606e-14f
#define INVERSE_PI 0.31830987f
#define LN2 0.6931472f
#define LN2_1 0.6931471f
#define LN2_2 5.769999e-08f
#define LOG2_E 1.442695f
#define LOG2_E_1 1.442695f
#define LOG2_E_2 1.925963e-08f
#define LOG2_10 3.321928f
#define LOG10_2 0.30103f
#define LOG10_2_1 0.30102998f
#define LOG10_2_2 1.5481334e-08f
#define SQRT_HALF 0.70710677f
#define PI_DOUBLE 3.141592653589793
#define LN2_DOUBLE 0.6931471805599453
#define LN_SQRT_2PI_DOUBLE 0.9189385332046728

// 2^-8 / pi as a binary fraction, 64 bits at a time.
#define INVERSE_PI_BITS_0 0x00517cc1b727220aul
#define INVERSE_PI_BITS_1 0x94fe13abe8fa9a6eul
#define INVERSE_PI_BITS_2 0xe06db14acc9e21c8ul
#define INVERSE_PI_BITS_3 0x20ff28b1d5ef5de2ul

// Horner's rule, lowest coefficient first. `x` must be a plain variable.
#define POLY2(x, c, last) __fma(last, x, c)
#define POLY3(x, c, ...) __fma(POLY2(x, __VA_ARGS__), x, c)
#define POLY4(x, c, ...) __fma(POLY3(x, __VA_ARGS__), x, c)
#define POLY5(x, c, ...) __fma(POLY4(x, __VA_ARGS__), x, c)
#define POLY6(x, c, ...) __fma(POLY5(x, __VA_ARGS__), x, c)
#define POLY7(x, c, ...) __fma(POLY6(x, __VA_ARGS__), x, c)
#define POLY8(x, c, ...) __fma(POLY7(x, __VA_ARGS__), x, c)
#define POLY9(x, c, ...) __fma(POLY8(x, __VA_ARGS__), x, c)

// e^x = 1 + x P(x), on [-0.3466, 0.3466]; error 9.2e-08.
#define EXP_POLY(x) POLY5(x, 0.9999997f, 0.4999915f, 0.16667648f, 0.041897856f, 0.00828973f)

// 2^x = 1 + x P(x), on [-0.5001, 0.5001]; error 9.3e-08.
#define EXP2_POLY(x) POLY5(x, 0.693147f, 0.24022247f, 0.055507116f, 0.009671301f, 0.0013269274f)

// 2^x = 1 + x P(x), on [-0.5001, 0.5001]; error 1.0e-04.
#define EXP2_ROUGH_POLY(x) POLY3(x, 0.693283f, 0.24221174f, 0.05500879f)

// 10^x = 1 + x P(x), on [-0.1505, 0.1505]; error 2.6e-09.
#define EXP10_POLY(x) POLY6(x, 2.3025851f, 2.6509488f, 2.034656f, 1.1712949f, 0.54182565f, \
    0.2061765f)

// e^x - 1 = x + x^2 P(x), on [-0.3467, 0.3467]; error 1.4e-08.
#define EXPM1_POLY(x) POLY5(x, 0.49999997f, 0.16666546f, 0.041667435f, 0.008366259f, \
    0.0013870646f)

// cosh(x) = 1 + x^2 P(x^2), on [0, 0.3467]; error 9.6e-11.
#define COSH_POLY(x) POLY3(x, 0.5f, 0.04166646f, 0.0013935452f)

// sinh(x) = x + x^3 P(x^2), on [0, 0.3467]; error 1.3e-08.
#define SINH_POLY(x) POLY2(x, 0.16666543f, 0.00836654f)

// tanh(x) = x + x^3 P(x^2), on [0, 0.1734]; error 5.5e-08.
#define TANH_POLY(x) POLY2(x, -0.3333127f, 0.13110477f)

// ln(1 + x) = x + x^2 P(x), on [-0.2929, 0.4142]; error 3.0e-08.
#define LOG_POLY(x) POLY8(x, -0.4999999f, 0.33333945f, -0.25001773f, 0.19962235f, -0.16570395f, \
    0.149165f, -0.14307174f, 0.08737681f)

// log2(1 + x) = x P(x), on [-0.2929, 0.4142]; error 2.8e-08.
#define LOG2_POLY(x) POLY9(x, 1.442695f, -0.7213474f, 0.48090896f, -0.36070058f, 0.2879535f, \
    -0.23901485f, 0.21548076f, -0.2067875f, 0.1258435f)

// log2(1 + x) = x P(x), on [-0.2929, 0.4142]; error 1.8e-07.
#define LOG2_RELAXED_POLY(x) POLY8(x, 1.4426949f, -0.721352f, 0.48092556f, -0.36026993f, \
    0.2870813f, -0.2485699f, 0.233998f, -0.14654727f)

// log2(1 + x) = x P(x), on [-0.2929, 0.4142]; error 5.0e-05.
#define LOG2_ROUGH_POLY(x) POLY5(x, 1.4426463f, -0.72055495f, 0.48530608f, -0.3908928f, \
    0.2547546f)

// log10(1 + x) = x P(x), on [-0.2929, 0.4142]; error 4.5e-08.
#define LOG10_POLY(x) POLY9(x, 0.43429446f, -0.21714723f, 0.14477059f, -0.10857976f, 0.08659602f, \
    -0.07195484f, 0.065742925f, -0.06253728f, 0.035801522f)

// log2((1 + x) / (1 - x)) = 2x / ln(2) + x^3 P(x^2), on [0, 0.1716]; error 8.1e-10.
#define LOG2_RATIO_POLY(x) POLY3(x, 0.96179825f, 0.5767565f, 0.43090346f)

// sin(x) = x + x^3 P(x^2), on [0, 1.6]; error 9.3e-09.
#define SIN_POLY(x) POLY4(x, -0.16666657f, 0.008332993f, -0.00019804254f, 2.5940733e-06f)

// tan(x) = x + x^3 P(x^2), on [0, 0.8]; error 2.9e-08.
#define TAN_POLY(x) POLY6(x, 0.3333306f, 0.13341276f, 0.053209428f, 0.02513696f, 0.0020102395f, \
    0.010026903f)

// asin(x) = x + x^3 P(x^2), on [0, 0.5]; error 4.9e-09.
#define ASIN_POLY(x) POLY5(x, 0.16666752f, 0.074953094f, 0.04546915f, 0.024184778f, 0.042158306f)

// atan(x) = x + x^3 P(x^2), on [0, 1]; error 1.2e-07.
#define ATAN_POLY(x) POLY7(x, -0.33332345f, 0.19973187f, -0.14033927f, 0.09944241f, -0.059805747f, \
    0.024415974f, -0.0047236206f)

// atan(x) = x + x^3 P(x^2), on [0, 1]; error 5.4e-06.
#define ATAN_RELAXED_POLY(x) POLY5(x, -0.3330732f, 0.19600432f, -0.12190039f, 0.057951543f, \
    -0.013584108f)

// atan(x) = x + x^3 P(x^2), on [0, 1]; error 2.9e-04.
#define ATAN_ROUGH_POLY(x) POLY3(x, -0.3271045f, 0.157251f, -0.044748325f)

// erf(x) = x P(x^2), on [0, 1]; error 5.4e-08.
#define ERF_POLY(x) POLY6(x, 1.1283791f, -0.3761224f, 0.112794094f, -0.026687842f, 0.004888668f, \
    -0.0005508065f)

// log2(erfc(x)) = P(x), as erf needs it, on [1, 4]; error 1.6e-08.
#define ERF_TAIL_POLY(x) POLY6(x, -0.0037786611f, -1.6123867f, -0.9438688f, -0.12811096f, \
    0.021397835f, -0.0016695156f)

// erfc(v) e^(v^2) / (1 - x) = 1 + x P(x), where x = v / (v + 2), on [0, 0.84]; error 4.9e-08.
#define ERFC_POLY(x) POLY8(x, -1.2567526f, 0.48626405f, 0.21461706f, -0.11800282f, -0.025192296f, \
    -0.14653517f, 0.18631633f, -0.058627766f)
