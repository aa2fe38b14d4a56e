/* A unit test is a Check program, test/unit/NAME.c. One comment in it lists what it is linked with: sources
 * by their path from the top of the tree, directories, which stand for the sources in them, and flags. The
 * comment starts with the word "Links" and a colon.
 *
 * conftest.py builds the program plain, with ASan and UBSan and, if it starts threads, with TSan. It shows
 * each START_TEST as one test. */
#ifndef HT_TEST_UNIT_H
#define HT_TEST_UNIT_H

#include <check.h>
#include <stdlib.h>

/* Returns the exit status for main. Each test runs in a process of its own. */
static inline int unit_run(const char *name, const TTest *const *tests)
{
    Suite *suite = suite_create(name);
    TCase *all = tcase_create("all");
    for (; *tests; tests++)
        tcase_add_test(all, *tests);
    suite_add_tcase(suite, all);

    SRunner *runner = srunner_create(suite);
    srunner_run_all(runner, CK_ENV);
    int failed = srunner_ntests_failed(runner);
    srunner_free(runner);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

/* Defines main, to run the listed tests. A program that needs fixtures or loops writes its own. */
#define UNIT_MAIN(...)                                                   \
    int main(void)                                                       \
    {                                                                    \
        return unit_run(__FILE__, (const TTest *[]){__VA_ARGS__, NULL}); \
    }

#endif
