#include <sys/wait.h>
#include <unistd.h>

int dispatch(int), branches(int);
void crash(void);

int main(int count, char **words) {
    if (count > 1) // all
        crash(); // all
    if (!fork()) {
        execve(words[0], (char *[]){words[0], "child", 0}, (char *[]){0}); // all
        _exit(1); // none
    }
    wait(0);
    _exit(dispatch(1) + branches(1) != 4); // all
}
