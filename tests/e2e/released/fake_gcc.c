/* A compiler that copies a.c or b.c, its last argument, to a.o or b.o. A cache entry depends on all
 * the files of its compiler, so only one that comes with the entry hits on every machine. It is for
 * x86-64, and has no C library. */
#include <fcntl.h>
#include <sys/syscall.h>

/* mesh knows gcc by these. */
const char signature[] = "%(cc1_options) dumpspecs";

static long call(long number, long first, long second, long third)
{
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

void copy(char **stack)
{
    char text[256], *name = stack[(long)stack[0]];
    long source = call(SYS_open, (long)name, O_RDONLY, 0);
    long size = call(SYS_read, source, (long)text, sizeof text);
    name[2] = 'o';
    long object = call(SYS_open, (long)name, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    call(SYS_exit, call(SYS_write, object, (long)text, size) != size, 0, 0);
}

__asm__(".globl _start\n_start: mov %rsp, %rdi\ncall copy");
