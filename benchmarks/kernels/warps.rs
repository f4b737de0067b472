#pragma version(1)
#pragma rs java_package_name(org.rsfront.benchmarks)

rs_allocation image, turned;
int width, height;
float angle;

uchar4 RS_KERNEL swirl(uint32_t x, uint32_t y) {
    float dx = x - width * 0.5f, dy = y - height * 0.5f;
    float turn = angle * exp(-(dx * dx + dy * dy) / (height * height * 0.1f));
    float c = cos(turn), s = sin(turn);
    int column = width * 0.5f + dx * c - dy * s, row = height * 0.5f + dx * s + dy * c;
    return rsGetElementAt_uchar4(image, clamp(column, 0, width - 1), clamp(row, 0, height - 1));
}

static float4 pixel(int x, int y) {
    return convert_float4(rsGetElementAt_uchar4(image, x, y));
}

uchar4 RS_KERNEL rotate(uint32_t x, uint32_t y) {
    float dx = x - width * 0.5f, dy = y - height * 0.5f;
    float u = clamp(width * 0.5f + dx * cos(angle) - dy * sin(angle), 0.0f, width - 1.001f);
    float v = clamp(height * 0.5f + dx * sin(angle) + dy * cos(angle), 0.0f, height - 1.001f);
    int column = u, row = v;
    float4 top = mix(pixel(column, row), pixel(column + 1, row), u - column);
    float4 bottom = mix(pixel(column, row + 1), pixel(column + 1, row + 1), u - column);
    return convert_uchar4(mix(top, bottom, v - row) + 0.5f);
}

void RS_KERNEL quarter_turn(uchar4 in, uint32_t x, uint32_t y) {
    rsSetElementAt_uchar4(turned, in, height - 1 - y, x);
}
