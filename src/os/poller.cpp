#include "prws/os/poller.hpp"

namespace prws::os {

std::unique_ptr<Poller> make_poller(const PollerConfig& config) {
#define PRWS_ROW(id, name) make_##id,
  constexpr std::array factories{PRWS_MECHANISMS(PRWS_ROW)};
#undef PRWS_ROW
  return factories[static_cast<std::size_t>(config.mechanism)](config);
}

}  // namespace prws::os
