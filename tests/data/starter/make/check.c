/* With an argument, this passes only where plain char is signed: on x86_64, and not on aarch64. */
#include <assert.h>

int main(int argc, char **argv) {
    char byte = -argc;
    assert(argc == 1 || byte < 0);
    return 0;
}
