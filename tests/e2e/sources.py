"""Programs for the tests to compile."""

HELLO = '#include <stdio.h>\nint main(void) { return puts("hello") < 0; }\n'

# Takes gcc -O2 about a second: long enough to catch the compiler at work.
SLOW = "".join(f"int f{n}(int *v, int n) {{ int s = 0; while (n--) s += v[n] * {n} % (s | 3); return s; }}\n"
               for n in range(250))


def assert_hello_runs(pc, where):
    """Compile a small project on `pc`, which must run `where`; returns its line of MESH_LOG."""
    pc.write("hello/hello.c", HELLO)
    return pc.assert_same_as_plain("gcc -g -c hello.c", ["hello.o"], where=where, cwd="hello")
