struct Particle {
  float3 position, velocity;
  bool pinned;
  double age;
};

enum class Floor { Open, Bounce };

struct Step {
  Floor floor;
  double seconds;
};

/// In metres per second squared.
__constant__ float3 gravity = {0, -9.8f, 0};

/// How often a particle has hit the floor.
__device__ unsigned bounces;

__device__ void accumulate(float3 &sum, float3 rate, float seconds) {
  sum.x += rate.x * seconds;
  sum.y += rate.y * seconds;
  sum.z += rate.z * seconds;
}

/// Moves each particle that is not pinned.
__global__ void advance(Particle *particles, int count, Step step) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= count) return;
  Particle &p = particles[i];
  p.age += step.seconds;
  if (p.pinned) return;

  accumulate(p.velocity, gravity, step.seconds);
  accumulate(p.position, p.velocity, step.seconds);
  if (step.floor == Floor::Bounce && p.position.y < 0) {
    p.position.y = -p.position.y;
    p.velocity.y = -p.velocity.y;
    atomicAdd(&bounces, 1);
  }
}
