#include <sys/mman.h>
#include <unistd.h>

#include "crypto/hash.h"
#include "tests/unit/unit.h"

static void the_hash_is_blake2b_256(void **state)
{
    (void)state;
    struct hash hash = hash_bytes(span_of_text("abc"));
    char text[HASH_TEXT_SIZE];
    hash_to_text(&hash, text);
    assert_string_equal(text, "bddd813c634239723171ef3fee98579b94964e3bb1cb3e427262c8c068d52319");
}

static void a_file_hashes_as_its_bytes_from_any_offset(void **state)
{
    (void)state;
    static uint8_t bytes[300001];
    for (size_t i = 0; i < sizeof bytes; i++)
        bytes[i] = (uint8_t)(i % 251);
    struct hash expected = hash_bytes(span_of(bytes, sizeof bytes)), actual;
    int fd = memfd_create("sample", MFD_CLOEXEC);
    assert_int_equal(write(fd, bytes, sizeof bytes), sizeof bytes);
    assert_int_equal(lseek(fd, 7, SEEK_SET), 7);
    assert_int_equal(hash_file(fd, &actual, NULL), 0);
    assert_true(hash_equal(&actual, &expected));
    assert_int_equal(lseek(fd, 0, SEEK_CUR), 7);
    close(fd);
    assert_int_equal(hash_file(-1, &actual, NULL), -1);
}

static struct hash hash_pair(void (*add)(struct hasher *, struct span), const char *first,
                             const char *second)
{
    struct hasher hasher;
    hasher_start(&hasher);
    add(&hasher, span_of_text(first));
    add(&hasher, span_of_text(second));
    return hasher_finish(&hasher);
}

static void pieces_run_together_but_fields_do_not(void **state)
{
    (void)state;
    struct hash whole = hash_bytes(span_of_text("abc")), pieces = hash_pair(hasher_add, "a", "bc");
    struct hash one = hash_pair(hasher_add_field, "a", "bc");
    struct hash other = hash_pair(hasher_add_field, "ab", "c");
    assert_true(hash_equal(&whole, &pieces));
    assert_false(hash_equal(&one, &other));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hash_is_blake2b_256),
        cmocka_unit_test(a_file_hashes_as_its_bytes_from_any_offset),
        cmocka_unit_test(pieces_run_together_but_fields_do_not),
    };
    if (crypto_start(NULL))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
