#pragma version(1)
#include "step.rsh"

float gain = 1;
int inits;
rs_allocation image, made;
const int *numbers;
rs_script other;
rs_sampler sampler;
rs_element element;
rs_type type;
int answers[6];

static int history[4];
static int *cursor = history;
static const char *word = "first";
static const char **choices = (const char *[]){"a", "b"};
static int twice(int value) { return 2 * value; }
static int thrice(int value) { return 3 * value; }
static int (*operation)(int) = twice;

static int ticket() {
    static int count;
    return count += STEP;
}

void init() { inits++; }

void advance() {
    static int count = 100;
    *cursor++ = ++count + ticket();
    word = "second";
    choices[0] = "z";
    operation = thrice;
    made = rsCreateAllocation_int(2);
    rsSetElementAt_int(made, count, 1);
}

void report() {
    answers[0] = cursor[-1];
    answers[1] = word[0];
    answers[2] = choices[0][0] + choices[1][0];
    answers[3] = operation(5);
    answers[4] = rsGetElementAt_int(made, 1);
    answers[5] = ticket();
}

float RS_KERNEL mixed(int x) { return rsGetElementAt_float3(image, x).y * gain + numbers[x]; }
float RS_KERNEL noise() { return rsRand(1.0f); }
