// SPDX-License-Identifier: BSD-3-Clause
// The conformance suite over the RDMA drivers: on a card of this host, and on the models.
#include "conformance/bed.hpp"
#include "nic/nic.hpp"
#include "support/test.hpp"

#include <cstdlib>
#include <thread>

namespace weft::test {
namespace {

/// WEFT_TEST_DEVICE names the card. WEFT_TEST_READS=0 says that it has no RDMA read.
class CardBed final : public Bed {
public:
    CardBed(const char *driver) : Bed(driver, std::string("weft_") + driver + "0,receives=64") {}

    Runtime attach(int host, const std::string &engine_keys, const std::string &link_keys) override
    {
        const char *device = std::getenv("WEFT_TEST_DEVICE");
        return Bed::attach(host, engine_keys,
                           link_keys + (device ? std::string(",device=") + device : ""));
    }

    bool has_card() const override { return true; }
    bool signals_room() const override { return name() != "efa"; }
    void let_packets_land() override { std::this_thread::sleep_for(std::chrono::milliseconds(1)); }

    bool reads() const override
    {
        const char *reads = std::getenv("WEFT_TEST_READS");
        return !reads || std::string_view(reads) != "0";
    }
};

class ModelBed final : public Bed {
public:
    ModelBed(const char *name, std::string device, nic::Card card)
        : Bed(name, std::move(device)), card_(std::move(card))
    {
    }

    void set_up() override
    {
        nic::install({card_});
        nic::set({.seed = seed(), .reorder = 0.2});
    }

    void between_polls() override { nic::step(); }
    bool has_card() const override { return true; }

    void let_packets_land() override
    {
        // A packet that meets a fault takes a few steps, and a little time.
        for (const auto end = now() + std::chrono::microseconds(100); now() < end;)
            nic::step();
        for (int steps = 0; steps < 8; ++steps)
            nic::step();
    }

    bool signals_room() const override { return card_.kind != nic::Kind::efa; }
    bool reads() const override { return card_.reads; }

private:
    nic::Card card_;
};

CardBed card_beds[] = {"verbs", "mlx5", "efa"};

// The smallest receive queues run dry and wrap most often.
ModelBed model_beds[] = {
    {"verbs-model",
     "weft_verbs0,receives=16",
     {.kind = nic::Kind::mlx5, .name = "mlx5_0", .infiniband = true}},
    {"mlx5-model", "weft_mlx50,receives=32", {.kind = nic::Kind::mlx5, .name = "mlx5_0"}},
    {"efa-model", "weft_efa0,receives=32", {.kind = nic::Kind::efa, .name = "efa_0"}},
    {"efa-no-read-model",
     "weft_efa0,receives=64",
     {.kind = nic::Kind::efa, .name = "efa_0", .reads = false}},
};

} // namespace
} // namespace weft::test
