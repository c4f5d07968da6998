int main(void) {
    int squares[64], total = 0;
#pragma omp parallel for num_threads(2)
    for (int index = 0; index < 64; index++) squares[index] = index * index;
    for (int index = 0; index < 64; index++) total += squares[index];
    return total != 85344;
}
