// SPDX-License-Identifier: BSD-3-Clause
// Runs the registered tests under CUnit. Arguments choose the tests whose names contain them,
// and those that start with a dash leave such tests out.
#include "support/process.hpp"
#include "support/test.hpp"

#include <CUnit/Basic.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <span>
#include <vector>

// Every sanitizer with a heap has it.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::weak]] std::size_t __sanitizer_get_heap_size();

namespace weft::test {
namespace {

// CUnit's own fatal assertions use longjmp, which would skip destructors.
struct Ended {};

std::vector<std::pair<std::string_view, void (*)()>> &tests()
{
    static std::vector<std::pair<std::string_view, void (*)()>> registered;
    return registered;
}

unsigned skipped = 0;

void record(bool holds, std::string_view what, std::source_location where)
{
    CU_assertImplementation(holds, where.line(), holds ? "" : std::string(what).c_str(),
                            where.file_name(), "", CU_FALSE);
}

bool is_chosen(std::string_view name, std::span<char *> filters)
{
    std::optional<bool> named;
    for (const std::string_view filter : filters) {
        if (!filter.starts_with('-'))
            named = named.value_or(false) || name.find(filter) != std::string_view::npos;
        else if (name.find(filter.substr(1)) != std::string_view::npos)
            return false;
    }
    return named.value_or(true);
}

void run_current()
{
    const auto start = std::chrono::steady_clock::now();
    const std::string_view name = CU_get_current_test()->pName;
    const unsigned assertions_before = CU_get_number_of_asserts();
    try {
        std::ranges::find(tests(), name, [](const auto &test) { return test.first; })->second();
        if (CU_get_number_of_asserts() == assertions_before)
            record(false, "the test asserted nothing", std::source_location::current());
    } catch (const Ended &) {
        return;
    } catch (const std::exception &problem) {
        record(false, problem.what(), std::source_location::current());
    }
    const std::chrono::duration<double> took = std::chrono::steady_clock::now() - start;
    if (took.count() >= 1)
        std::printf(" %.1f s ", took.count());
}

} // namespace

Registration::Registration(const char *name, void (*body)()) { tests().emplace_back(name, body); }

void require(bool holds, std::string_view what, std::source_location where)
{
    if (CU_get_current_test()) {
        record(holds, what, where);
        if (!holds)
            throw Ended();
    } else if (!holds) { // In a role.
        std::fprintf(stderr, "%s:%u: %s\n", where.file_name(), where.line(),
                     std::string(what).c_str());
        std::_Exit(EXIT_FAILURE);
    }
}

void require_contains(std::string_view text, std::string_view part, std::source_location where)
{
    require(text.find(part) != std::string_view::npos,
            "\"" + std::string(text) + "\" lacks \"" + std::string(part) + "\"", where);
}

void skip(const std::string &reason)
{
    std::printf(" SKIPPED (%s) ", reason.c_str());
    ++skipped;
    throw Ended();
}

bool is_sanitized() { return &__sanitizer_get_heap_size != nullptr; }

std::uint64_t seed()
{
    const char *text = std::getenv("WEFT_TEST_SEED");
    return text ? std::strtoull(text, nullptr, 10) : 7400;
}

} // namespace weft::test

int main(int argc, char **argv)
{
    using namespace weft::test;
    play_role_if_asked(argc, argv);
    const std::span filters(argv + 1, static_cast<std::size_t>(argc - 1));
    std::printf("WEFT_TEST_SEED=%s\n", std::to_string(seed()).c_str());
    if (CU_initialize_registry() != CUE_SUCCESS)
        return EXIT_FAILURE;
    CU_pSuite suite = CU_add_suite(argv[0], nullptr, nullptr);
    for (const auto &[name, body] : tests())
        if (is_chosen(name, filters))
            CU_add_test(suite, std::string(name).c_str(), run_current);
    CU_basic_set_mode(CU_BRM_VERBOSE);
    const bool ran = CU_basic_run_tests() == CUE_SUCCESS && CU_get_number_of_tests_run() > 0;
    const unsigned failed = CU_get_number_of_tests_failed();
    std::printf("%u passed, %u failed, %u skipped\n",
                CU_get_number_of_tests_run() - failed - skipped, failed, skipped);
    CU_cleanup_registry();
    return ran && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
