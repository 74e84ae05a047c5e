#include <string.h>

#include "crypto/hash.h"
#include "crypto/identity.h"
#include "tests/unit/unit.h"

static void each_identity_is_new_and_named_by_its_key(void **state)
{
    (void)state;
    struct identity one, other;
    char text[NODE_ID_TEXT_SIZE];
    identity_generate(&one);
    identity_generate(&other);
    struct node_id derived = node_id_of(&one.public_key);
    assert_true(node_id_equal(&one.id, &derived));
    assert_false(node_id_equal(&one.id, &other.id));
    node_id_to_text(&one.id, text);
    assert_int_equal(strspn(text, "0123456789abcdef"), NODE_ID_TEXT_SIZE - 1);
}

static void a_signature_binds_signer_purpose_and_bytes(void **state)
{
    (void)state;
    struct identity signer, other;
    identity_generate(&signer);
    identity_generate(&other);
    const struct public_key *key = &signer.public_key;
    struct span bytes = span_of_text("object");
    struct signature signature = identity_sign(&signer, "result", bytes);
    assert_true(signature_is_valid(&signature, key, "result", bytes));
    assert_false(signature_is_valid(&signature, &other.public_key, "result", bytes));
    assert_false(signature_is_valid(&signature, key, "hello", bytes));
    assert_false(signature_is_valid(&signature, key, "result", span_of_text("Object")));
    assert_false(signature_is_valid(&signature, key, "resulto", span_of_text("bject")));
    signature.bytes[0] ^= 1;
    assert_false(signature_is_valid(&signature, key, "result", bytes));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_identity_is_new_and_named_by_its_key),
        cmocka_unit_test(a_signature_binds_signer_purpose_and_bytes),
    };
    if (crypto_start(NULL))
        return 1;
    return cmocka_run_group_tests(tests, NULL, NULL);
}
