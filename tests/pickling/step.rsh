#define STEP (3 + EXTRA)
