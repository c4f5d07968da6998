// Each way to run `spin` executes two million instructions in it.
#include <cstdint>
#include <string>
#include <sys/mman.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

namespace work {
__attribute__((noipa)) void spin(long count) { asm volatile("1: subs %0, %0, 1; b.ne 1b" : "+r"(count)::"cc"); }
}

int main(int count, char **words) {
    work::spin(1000000);
    if (count > 1) return 0;
    std::thread(work::spin, 1000000).join();
    if (!fork()) work::spin(1000000), execl(words[0], words[0], "again", nullptr);
    wait(nullptr);
    auto *code = (uint32_t *)mmap(nullptr, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    code[0] = 0x4EA08400, code[1] = 0xF1000400, code[2] = 0x54FFFFC1, code[3] = 0xD65F03C0;  // add v0.4s, in a loop
    ((void (*)(long))code)(1000000);
}
