int main(void) {
    int total;
    __asm__ volatile("addv s24, v24.4s; fmov %w0, s24" : "=r"(total)::"v24");
    return total == (int)0xFE000000;
}
