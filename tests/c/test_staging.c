/* Scanning a script for its imports, and finding the Python package that is to be shipped. */
#include "check.h"

#include "base/file.h"
#include "base/memory.h"
#include "staging/imports.h"
#include "staging/manifest.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

/* The buffers have exactly the promised sizes, so the sanitizer sees any step past their ends. */
static char *scan(const char *source, size_t size)
{
    GANG_AUTO_FREE char *copy = gang_allocate(GANG_MAX(size, 1), 1);
    memcpy(copy, source, size);
    char *names = gang_allocate(size + 1, 1);
    gang_imports_scan(copy, size, names);
    return names;
}

static void the_scan_finds_each_top_level_module(void **state)
{
    const char *const cases[][2] = {
        {"", ""},
        {"import a", "a "},
        {"import a.b as c, d,e\n", "a d e "},
        {"from a.b import c, d", "a "},
        {"\xef\xbb\xbfimport a\r\n\timport\tb\r\n", "a b "},
        {"try: import a\nx = 1; from b import y", "a b "},
        {"import a  # b, c", "a "},
        {"from . import a\nfrom .b import c", ""},
        {"important = 1\nfromage = 2\n# import a\nimport", ""},
    };
    for (size_t i = 0; i < GANG_COUNT(cases); i++) {
        GANG_AUTO_FREE char *names = scan(cases[i][0], strlen(cases[i][0]));
        assert_string_equal(names, cases[i][1]);
    }
}

static void the_names_fit_whatever_the_source(void **state)
{
    const char *const pieces[] = {"import ", "from ", "a", ",", ";", "\n", " ", ".", "\xff"};
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        GANG_AUTO_BUFFER struct gang_buffer source = {0};
        for (int count = random_below(&seed, 12); count >= 0; count--)
            gang_buffer_print(&source, "%s", pieces[random_below(&seed, GANG_COUNT(pieces))]);
        GANG_AUTO_FREE char *names = scan(gang_buffer_text(&source), source.size);
        assert_true(strlen(names) <= source.size);
    }
}

static void data_travels_only_if_it_is_small_and_in_a_regular_package(void **state)
{
    assert_int_equal(gang_imports_classify("p/a.py", 1 << 30, false), GANG_PACKAGE_FILE_TRAVELS);
    assert_int_equal(gang_imports_classify("p/a.txt", 1 << 20, true), GANG_PACKAGE_FILE_TRAVELS);
    assert_int_equal(gang_imports_classify("p/a.txt", 2 << 20, true), GANG_PACKAGE_FILE_STAYS);
    assert_int_equal(gang_imports_classify("p/a.txt", 1, false), GANG_PACKAGE_FILE_STAYS);
    assert_int_equal(gang_imports_classify("p/.env", 1, true), GANG_PACKAGE_FILE_STAYS);
    assert_int_equal(gang_imports_classify("p/a.abi3.so", 1, true), GANG_PACKAGE_FILE_COMPILED);
}

/* Makes the folders that end in a slash, and then any file that the path ends with. */
static void make(const char *root, const char *path)
{
    GANG_AUTO_FREE char *whole = gang_format("%s/%s", root, path);
    for (char *slash = strchr(whole + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(whole, 0700);
        *slash = '/';
    }
    GANG_AUTO_CLOSE int fd = open(whole, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(access(whole, F_OK), 0);
}

/* `expected` is NULL if there is to be none. */
static void assert_package(const char *root, const char *bin, const char *expected)
{
    make(root, bin);
    GANG_AUTO_FREE char *folder = gang_format("%s/%s", root, bin);
    GANG_AUTO_FREE char *found = gang_staging_find_package(folder);
    if (!expected) {
        assert_null(found);
        return;
    }
    assert_non_null(found);
    GANG_AUTO_FREE char *wanted = gang_format("%s/%s", root, expected);
    GANG_AUTO_FREE char *real_found = realpath(found, NULL);
    GANG_AUTO_FREE char *real_wanted = realpath(wanted, NULL);
    assert_string_equal(real_found, real_wanted);
}

#define PACKAGE "env[1]/lib/python3.9/site-packages/gangline"

static void the_package_is_found_whatever_modules_it_has(void **state)
{
    char root[] = "/tmp/staging-XXXXXX";
    assert_non_null(mkdtemp(root));
    make(root, "env[1]/libexec/gangline/");
    assert_package(root, "env[1]/bin/", NULL); /* only the C parts are installed */

    make(root, PACKAGE "/__init__.py");
    make(root, PACKAGE "/libexec/gangline/");
    assert_package(root, "env[1]/bin/", PACKAGE);
    assert_package(root, PACKAGE "/bin/", PACKAGE);

    make(root, "project/__init__.py");
    assert_package(root, "project/bin/", NULL);
    gang_folder_remove(root);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_scan_finds_each_top_level_module),
        cmocka_unit_test(the_names_fit_whatever_the_source),
        cmocka_unit_test(data_travels_only_if_it_is_small_and_in_a_regular_package),
        cmocka_unit_test(the_package_is_found_whatever_modules_it_has),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
