#pragma version(1)
#pragma rs java_package_name(org.rsfront.samples)

/** The point at the first cell, and the distance from one cell to the next. */
float2 corner = {-2.2f, -0.9f};
float spacing = 1.0f / 600;

int limit = 128;

/** How many steps each point takes to escape; `limit` if it stays. */
int RS_KERNEL escape(uint32_t x, uint32_t y) {
    float2 c = corner + (float2){x, y} * spacing;
    float2 z = 0;
    for (int step = 0; step < limit; step++) {
        if (z.x * z.x + z.y * z.y > 4.0f) return step;
        z = (float2){z.x * z.x - z.y * z.y, 2 * z.x * z.y} + c;
    }
    return limit;
}
