#pragma version(1)
#pragma rs java_package_name(org.rsfront.benchmarks)

rs_allocation image, grey;
int width, height, radius;
float weights[51];

static int grey_at(int x, int y) {
    return rsGetElementAt_uchar(grey, clamp(x, 0, width - 1), clamp(y, 0, height - 1));
}

uchar RS_KERNEL sobel(int x, int y) {
    int across = grey_at(x + 1, y - 1) + 2 * grey_at(x + 1, y) + grey_at(x + 1, y + 1)
               - grey_at(x - 1, y - 1) - 2 * grey_at(x - 1, y) - grey_at(x - 1, y + 1);
    int down = grey_at(x - 1, y + 1) + 2 * grey_at(x, y + 1) + grey_at(x + 1, y + 1)
             - grey_at(x - 1, y - 1) - 2 * grey_at(x, y - 1) - grey_at(x + 1, y - 1);
    return min((int)(abs(across) + abs(down)), 255);
}

#define SORT(a, b) { int low = min(v[a], v[b]); v[b] = max(v[a], v[b]); v[a] = low; }

uchar RS_KERNEL median(int x, int y) {
    int v[9];
    for (int i = 0; i < 9; i++) v[i] = grey_at(x + i % 3 - 1, y + i / 3 - 1);
    for (int pass = 0; pass < 5; pass++) {
        for (int i = 0; i < 8 - pass; i++) SORT(i, i + 1)
    }
    return v[4];
}

uchar4 RS_KERNEL box_blur(int x, int y) {
    int4 sum = 0;
    for (int dy = -radius; dy <= radius; dy++) {
        for (int dx = -radius; dx <= radius; dx++) {
            int column = clamp(x + dx, 0, width - 1), row = clamp(y + dy, 0, height - 1);
            sum += convert_int4(rsGetElementAt_uchar4(image, column, row));
        }
    }
    return convert_uchar4(sum / ((2 * radius + 1) * (2 * radius + 1)));
}

uchar4 RS_KERNEL gaussian(int x, int y) {
    float4 sum = 0;
    for (int i = -radius; i <= radius; i++) {
        uchar4 pixel = rsGetElementAt_uchar4(image, clamp(x + i, 0, width - 1), y);
        sum += convert_float4(pixel) * weights[i + radius];
    }
    return convert_uchar4(sum + 0.5f);
}
