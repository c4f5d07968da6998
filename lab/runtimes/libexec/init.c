/* A VM's first process. It sets the machine up, and keeps an agent on each of its serial ports.
 * machine.py describes the other side. The kernel passes lab_ports and lab_sve on from its command line.
 */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <net/if.h>
#include <net/route.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* When this process exits, the kernel panics and QEMU ends. */
static void need(int ok, const char *what) {
    if (!ok) fprintf(stderr, "lab: can't set up %s: %s\n", what, strerror(errno)), exit(1);
}

static void set(const char *path, const char *value) {
    int fd = open(path, O_WRONLY);
    need(write(fd, value, strlen(value)) > 0, path);
    close(fd);
}

static void attach(const char *source, const char *place, const char *type, long flags, const char *options) {
    need(!mount(source, place, type, flags, options), place);
}

static void load_modules(void) {
    glob_t found;
    if (glob("/modules/*", 0, NULL, &found)) return;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        int fd = open(found.gl_pathv[i], O_RDONLY);
        need(!syscall(SYS_finit_module, fd, "", 0), found.gl_pathv[i]);
        close(fd);
    }
}

static struct sockaddr address(const char *text) {
    union { struct sockaddr_in internet; struct sockaddr any; } both = {{AF_INET, 0, {inet_addr(text)}}};
    return both.any;
}

static void raise_device(int fd, const char *name, const char *own) {
    struct ifreq device = {.ifr_addr = address(own)};
    strcpy(device.ifr_name, name);
    need(!ioctl(fd, SIOCSIFADDR, &device), name);
    device.ifr_flags = IFF_UP | IFF_RUNNING;
    need(!ioctl(fd, SIOCSIFFLAGS, &device), name);
}

/* The addresses are those of QEMU's user-mode network. A job without `network` has a namespace of its own. */
static void raise_network(void) {
    int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    raise_device(fd, "lo", "127.0.0.1");
    raise_device(fd, "eth0", "10.0.2.15");
    struct rtentry route = {.rt_dst = address("0.0.0.0"), .rt_genmask = address("0.0.0.0"),
                            .rt_gateway = address("10.0.2.2"), .rt_flags = RTF_UP | RTF_GATEWAY};
    need(!ioctl(fd, SIOCADDRT, &route), "the route");
}

static void serve(const char *port) {
    int fd;
    while ((fd = open(port, O_RDWR | O_CLOEXEC)) < 0) usleep(10000);
    dup2(fd, 0), dup2(fd, 1);
    /* What the lab sent before the port was open would be lost, so it waits for this empty answer. */
    need(write(1, "K\0\0\0\0", 5) == 5, port);
    execl("/agent", "agent", NULL);
    need(0, "an agent");
}

int main(void) {
    /* pivot_root refuses to leave the kernel's first file system, but not a bind mount of it. */
    attach("/", "/new", NULL, MS_BIND, NULL);
    need(!chdir("/new") && !mount(".", "/", NULL, MS_MOVE, NULL) && !chroot(".") && !chdir("/"), "the root");
    attach("dev", "/dev", "devtmpfs", 0, NULL);
    attach("proc", "/proc", "proc", 0, NULL);
    attach("sys", "/sys", "sysfs", 0, NULL);
    attach("scratch", "/scratch", "tmpfs", 0, "uid=1000,gid=1000,size=50%,nr_inodes=0");
    need(!syscall(SYS_mkdirat, AT_FDCWD, "/dev/pts", 0755), "/dev/pts");
    attach("pts", "/dev/pts", "devpts", 0, NULL);
    load_modules();
    /* The same folders twice: what can't change may be cached. */
    attach("kept", "/kept", "9p", MS_RDONLY, "trans=virtio,version=9p2000.L,msize=512000,access=any,cache=loose");
    attach("live", "/live", "9p", MS_RDONLY, "trans=virtio,version=9p2000.L,msize=512000,access=any,cache=none");
    raise_network();
    if (getenv("lab_sve")) set("/proc/sys/abi/sve_default_vector_length", getenv("lab_sve"));
    set("/proc/sys/kernel/core_pattern", "qemu_%e_%p.core"); /* As QEMU's user mode names its own. */
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){1024, 1 << 20});

    size_t count = atoi(getenv("lab_ports"));
    glob_t ports;
    while (glob("/dev/vport*", 0, NULL, &ports) || ports.gl_pathc < count) usleep(10000);
    for (size_t i = 0; i < count; i++)
        if (!fork()) serve(ports.gl_pathv[i]);
    while (wait(NULL) > 0) continue;
}
