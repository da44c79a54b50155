// SPDX-License-Identifier: BSD-3-Clause
// test-fuzz FOLDER: gives each target the inputs in FOLDER/TARGET.txt, which has them in hex.
#include "sandbox.hpp"
#include "target.hpp"

#include <fstream>

using namespace weft::fuzz;

int main(int argc, char **argv)
{
    expect(argc == 2, "the one argument is the corpus's folder");
    leave_the_network();
    for (const auto &[name, target] : targets()) {
        std::ifstream lines(std::string(argv[1]) + "/" + name + ".txt");
        std::size_t count = 0;
        for (std::string line; std::getline(lines, line);) {
            std::fprintf(stderr, "%s.txt, line %zu\n", name.c_str(), ++count);
            std::vector<std::byte> bytes(line.size() / 2);
            for (std::size_t at = 0; at < bytes.size(); ++at)
                bytes[at] = std::byte(std::stoi(line.substr(2 * at, 2), nullptr, 16));
            target(Input(bytes));
        }
        expect(count != 0, name + " has inputs");
    }
    std::printf("%zu passed, 0 failed, 0 skipped\n", targets().size());
}
