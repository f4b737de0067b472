#pragma version(1)
#pragma rs java_package_name(org.rsfront.benchmarks)

float RS_KERNEL gelu(float v) {
    return 0.5f * v * (1.0f + tanh(0.7978846f * (v + 0.044715f * v * v * v)));
}

float RS_KERNEL softplus(float v) {
    return log(1.0f + exp(v));
}

float RS_KERNEL leaky(float v) {
    return v > 0 ? v : 0.01f * v;
}
