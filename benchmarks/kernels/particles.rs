#pragma version(1)
#pragma rs java_package_name(org.rsfront.benchmarks)

rs_allocation bodies;  // float4: position and mass

float4 RS_KERNEL gravity(float4 self) {
    float3 pull = 0;
    int count = rsAllocationGetDimX(bodies);
    for (int i = 0; i < count; i++) {
        float4 other = rsGetElementAt_float4(bodies, i);
        float3 apart = other.xyz - self.xyz;
        float inverse = rsqrt(dot(apart, apart) + 0.01f);
        pull += apart * (other.w * inverse * inverse * inverse);
    }
    return (float4){pull.x, pull.y, pull.z, 0};
}

typedef struct Particle {
    float2 position, velocity;
} Particle;

float dt;

Particle RS_KERNEL advance(Particle p) {
    float drag = 1.0f - 0.1f * dt * length(p.velocity);
    p.velocity *= drag;
    p.velocity.y -= 9.81f * dt;
    p.position += p.velocity * dt;
    if (p.position.y < 0) {
        p.position.y = -p.position.y;
        p.velocity.y *= -0.8f;
    }
    return p;
}
