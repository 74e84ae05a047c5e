/* The readers of paths, fact batches, #include lines and ELF headers. */
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/file.h"
#include "tests/unit/unit.h"
#include "toolchain/fs/elf.h"
#include "toolchain/fs/path_iter.h"
#include "toolchain/inputs/fact.h"
#include "toolchain/inputs/include_scan.h"

static void assert_step(struct path_iter *iter, const char *name, bool is_last, bool needs_dir)
{
    assert_true(path_iter_next(iter));
    assert_string_equal(iter->name, name);
    assert_int_equal(iter->is_last, is_last);
    assert_int_equal(iter->needs_dir, needs_dir);
}

static void a_walk_skips_dots_and_splices_links(void **state)
{
    (void)state;
    struct path_iter iter;
    path_iter_start(&iter, "//./link/.x/.");
    assert_step(&iter, "link", false, true);
    assert_true(path_iter_follow(&iter, "../b"));
    assert_step(&iter, "..", false, true);
    assert_step(&iter, "b", false, true);
    assert_step(&iter, ".x", true, true);
    assert_false(path_iter_next(&iter));
    assert_int_equal(iter.error, 0);
}

static void a_walk_ends_at_loops_and_long_names(void **state)
{
    (void)state;
    struct path_iter iter;
    char name[257] = {0};
    path_iter_start(&iter, "loop");
    for (int i = 0; i <= LIMIT_SYMLINK_HOPS; i++) {
        assert_step(&iter, "loop", true, false);
        assert_int_equal(path_iter_follow(&iter, "loop"), i < LIMIT_SYMLINK_HOPS);
    }
    assert_int_equal(iter.error, ELOOP);
    memset(name, 'x', 256);
    path_iter_start(&iter, name + 1);
    assert_true(path_iter_next(&iter));
    path_iter_start(&iter, name);
    assert_false(path_iter_next(&iter));
    assert_int_equal(iter.error, ENAMETOOLONG);
}

static void keep(void *context, const struct fact *fact)
{
    *(struct fact *)context = *fact;
}

/* The pointers in `copy` are dead. */
static int carry(struct fact fact, size_t cut, struct fact *copy)
{
    struct fact_batch batch = {0};
    struct buf sealed = {0};
    *copy = (struct fact){0};
    fact_batch_add(&batch, &fact);
    fact_batch_pack(&batch, &sealed);
    int status = fact_batch_read(span_of(sealed.data, sealed.size - MIN_OF(cut, sealed.size)), keep,
                                 copy, NULL);
    buf_free(&sealed);
    return status;
}

static void facts_travel(void **state)
{
    (void)state;
    struct fact copy, file = {.kind = FACT_FILE,
                              .id = 7,
                              .path = "/a",
                              .mode = 04755,
                              .size = 9,
                              .mtime_ns = -5,
                              .inode = 3,
                              .has_hash = true,
                              .hash = {{1, 2}}};
    assert_int_equal(carry(file, 0, &copy), 0);
    assert_true(copy.id == 7 && copy.size == 9 && copy.mtime_ns == -5 && copy.inode == 3);
    assert_int_equal(copy.mode, 0755);
    assert_true(copy.has_hash && hash_equal(&copy.hash, &file.hash) && !copy.is_public);
    for (size_t cut = 1; cut < 200; cut++)
        assert_int_equal(carry(file, cut, &copy), -1);
    carry((struct fact){.kind = FACT_ABSENT, .path = "/a", .error = EACCES}, 0, &copy);
    assert_int_equal(copy.error, EACCES);
    carry((struct fact){.kind = FACT_KIND_COUNT, .id = 1, .path = "/a"}, 0, &copy);
    assert_true(copy.id == 1 && copy.kind == FACT_UNKNOWN);
}

static void malformed_facts_are_refused(void **state)
{
    (void)state;
    const struct fact bad[] = {
        {.path = ""},
        {.path = "a"},
        {.path = "/a/../b"},
        {.path = "/a//b"},
        {.kind = FACT_SYMLINK, .path = "/a", .target = ""},
        {.kind = FACT_LISTING, .path = "/a", .names = span_of("\10", 1)},
        {.kind = FACT_LISTING, .path = "/a", .names = span_of("\10", 2)},
        {.kind = FACT_LISTING, .path = "/a", .names = span_of("\10ab", 3)},
        {.kind = FACT_LISTING, .path = "/a", .names = span_of("\10a/b", 5)},
    };
    struct fact copy;
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(carry(bad[i], 0, &copy), -1);
        assert_null(copy.path);
    }
}

static void listings_match_whole_names(void **state)
{
    (void)state;
    struct span names = span_of("\10ab\0\4c", 7);
    assert_true(fact_names_contain(names, "ab") && fact_names_contain(names, "c"));
    assert_false(fact_names_contain(names, "a") || fact_names_contain(names, "b"));

    struct buf many = {0};
    struct hashmap index = {0};
    for (int i = 0; i < 1000; i++)
        buf_printf(&many, "\10name%d%c", i, '\0');
    assert_true(fact_names_look_up(buf_span(&many), &index, "name0") && index.count);
    assert_true(fact_names_look_up(buf_span(&many), &index, "name999"));
    assert_false(fact_names_look_up(buf_span(&many), &index, "name"));
    hashmap_free(&index, NULL);
    buf_free(&many);
}

static void includes_are_found_wherever_the_source_ends(void **state)
{
    (void)state;
    const char *source = "#include <a.h>\r\n \t# include_next\"b/c.h\"\nx #include <no>\n"
                         "#include MACRO\n#include <>\n#include <open\n>\n#include <z>";
    struct strings names = {0};
    for (size_t size = 0; size < strlen(source); size++) {
        include_scan(span_of(source, size), &names);
        assert_in_range(names.count, 0, 2);
        strings_free(&names);
    }
    include_scan(span_of_text(source), &names);
    assert_int_equal(names.count, 3);
    assert_string_equal(names.items[0], "<a.h");
    assert_string_equal(names.items[1], "\"b/c.h");
    assert_string_equal(names.items[2], "<z");
    strings_free(&names);
}

static void a_loader_is_read_only_from_a_whole_program(void **state)
{
    (void)state;
    struct image {
        Elf64_Ehdr header;
        Elf64_Phdr segment;
        char loader[8];
    } image = {{.e_ident = ELFMAG "\2",
                .e_type = ET_DYN,
                .e_phnum = 1,
                .e_phoff = offsetof(struct image, segment)},
               {.p_type = PT_INTERP, .p_offset = offsetof(struct image, loader)},
               "/lib/ld"};
    char loader[LIMIT_PATH];
    int fd = memfd_create("elf", 0);
    for (size_t i = 0; i < sizeof image; i++) {
        assert_false(elf_interpreter(fd, loader));
        assert_int_equal(file_write_fd(fd, span_of((char *)&image + i, 1), NULL), 0);
    }
    assert_true(elf_is_program(fd) && elf_interpreter(fd, loader));
    assert_string_equal(loader, "/lib/ld");
    image.segment.p_offset = UINT64_MAX;
    assert_int_equal(pwrite(fd, &image, sizeof image, 0), sizeof image);
    assert_false(elf_interpreter(fd, loader));
    image.header.e_type = ET_REL;
    assert_int_equal(pwrite(fd, &image, sizeof image, 0), sizeof image);
    assert_false(elf_is_program(fd));
    close(fd);
}

static void this_program_is_native_and_has_its_constants_in_rodata(void **state)
{
    static const char constant[] = "a constant to be found";
    struct buf image = {0};
    uint64_t offset = 0, size = 0;
    (void)state;
    int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    assert_true(elf_is_native(fd));
    assert_false(elf_find_section(fd, ".rodat", &offset, &size));
    assert_true(elf_find_section(fd, ".rodata", &offset, &size));
    assert_int_equal(file_read_fd(fd, LIMIT_FILE, &image, NULL), 0);
    assert_true(offset + size <= image.size);
    assert_true(span_holds(span_of(image.data + offset, size), constant));
    close(fd);

    ((ElfW(Ehdr) *)image.data)->e_machine ^= 1;
    fd = memfd_create("elf", 0);
    assert_int_equal(file_write_fd(fd, span_of(image.data, sizeof(ElfW(Ehdr))), NULL), 0);
    assert_false(elf_is_native(fd));
    assert_false(elf_find_section(fd, ".rodata", &offset, &size));
    close(fd);
    buf_free(&image);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_walk_skips_dots_and_splices_links),
        cmocka_unit_test(a_walk_ends_at_loops_and_long_names),
        cmocka_unit_test(facts_travel),
        cmocka_unit_test(malformed_facts_are_refused),
        cmocka_unit_test(listings_match_whole_names),
        cmocka_unit_test(includes_are_found_wherever_the_source_ends),
        cmocka_unit_test(a_loader_is_read_only_from_a_whole_program),
        cmocka_unit_test(this_program_is_native_and_has_its_constants_in_rodata),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
