#include <math.h>

float values[1000];

int main(int count, char **arguments) {
    for (int i = 0; i < 1000; i++) values[i] = i * count;
    return sqrtf(values[16 * count]) != 4;
}
