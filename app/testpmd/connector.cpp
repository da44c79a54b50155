// SPDX-License-Identifier: BSD-3-Clause
#include "connector.hpp"

#include "control.hpp"
#include "measurement.hpp"
#include "payload.hpp"
#include "report.hpp"

namespace testpmd {

weft::Result<> conduct(weft::Runtime &runtime, const std::string &address, const Options &options)
{
    weft::Result<Session> session = Session::connect(runtime, address);
    if (!session)
        return session.error();

    Report report(options.format);
    std::uint64_t errors = 0;
    for (Test test = options.test; const std::uint64_t size : options.sizes) {
        test.size = size;
        const weft::Result<Measurement> measurement = measure(*session, test, options.count);
        if (!measurement)
            return measurement.error();
        errors += measurement->errors;
        if (weft::Result<> printed = report.print(*measurement); !printed)
            return printed;
    }

    if (weft::Result<> dismissed = session->send_control(encode_order({})); !dismissed)
        return dismissed;
    return errors > 0 ? judge_payloads(errors) : session->close();
}

} // namespace testpmd
