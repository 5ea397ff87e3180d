// The flags that the commands for named streams share.
#pragma once

#include <millrace/shm/streams/raw.hpp>

#include "command.hpp"

namespace millrace::cli {

Option stream_name_option();
/// These throw `UsageError` for what cannot name a stream.
std::string checked_stream_name(std::string name);
std::string stream_name(const Arguments& arguments);

/// `own`, and then the flags of a publisher or of a subscriber.
std::vector<Option> with_publish_flags(std::vector<Option> own);
std::vector<Option> with_subscribe_flags(std::vector<Option> own);

PublishOptions publish_options(const Arguments& arguments);
/// They also warn about times that the subscriber missed.
SubscribeOptions subscribe_options(const Arguments& arguments);

/// Receives until the stream ends. `caught_up` is called whenever the frontier may have moved, and
/// with true before each wait.
void follow_stream(detail::RawReader& reader, FunctionRef<void(const detail::RawDelivery&)> visit,
                   FunctionRef<void(bool)> caught_up);

}  // namespace millrace::cli
